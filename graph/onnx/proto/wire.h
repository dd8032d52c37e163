#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// The protobuf wire format, read in place. Every read is checked: bad bytes give a fault.
namespace plait::onnx {

enum class WireType : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

class Field {
 public:
  Field(std::uint64_t number, WireType type, std::string_view payload)
      : number_(number), type_(type), payload_(payload) {}

  std::uint64_t number() const { return number_; }

  std::int64_t integer() const;
  float real() const;
  /// A string, or a nested message.
  std::string_view bytes() const;
  /// What this field adds to a list of numbers: its elements, back to back, whether the list is
  /// packed or each has a field of its own.
  std::string_view elements(WireType element) const;

 private:
  std::string_view payload_as(WireType type) const;

  std::uint64_t number_;
  WireType type_;
  std::string_view payload_;
};

/// These take from the front of `bytes`. `take_field` gives nothing at the end of a message.
std::optional<Field> take_field(std::string_view& bytes);
std::int64_t take_varint(std::string_view& bytes);
float take_float(std::string_view& bytes);

}  // namespace plait::onnx
