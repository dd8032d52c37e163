#include "graph/onnx/proto/wire.h"

#include <bit>
#include <cstring>

#include "base/fault.h"

namespace plait::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are read without swapping");

template <class... Parts>
[[noreturn]] void fail_damaged(const Parts&... parts) {
  base::fail(base::Code::invalid_model, "the file is cut off or damaged: ", parts...);
}

std::string_view take_bytes(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) {
    fail_damaged("a part of it should have ", count, " bytes, but only ", bytes.size(), " follow");
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::string_view take_payload(std::string_view& bytes, WireType type) {
  switch (type) {
    case WireType::varint: {
      const std::string_view before = bytes;
      take_varint(bytes);
      return before.substr(0, before.size() - bytes.size());
    }
    case WireType::fixed64: return take_bytes(bytes, 8);
    case WireType::fixed32: return take_bytes(bytes, 4);
    case WireType::bytes: return take_bytes(bytes, take_varint(bytes));
  }
  fail_damaged("a field has the unknown encoding ", static_cast<int>(type));
}

}  // namespace

std::int64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (bytes.empty()) fail_damaged("it ends within a number");
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return static_cast<std::int64_t>(value);
  }
  fail_damaged("a number has over 64 bits");
}

float take_float(std::string_view& bytes) {
  float value = 0;
  std::memcpy(&value, take_bytes(bytes, sizeof value).data(), sizeof value);
  return value;
}

std::optional<Field> take_field(std::string_view& bytes) {
  if (bytes.empty()) return std::nullopt;
  const auto tag = static_cast<std::uint64_t>(take_varint(bytes));
  if (tag >> 3 == 0) fail_damaged("a field has the number 0");
  const auto type = static_cast<WireType>(tag & 7);
  return Field(tag >> 3, type, take_payload(bytes, type));
}

std::string_view Field::payload_as(WireType type) const {
  if (type != type_) fail_damaged("field ", number_, " has the wrong encoding");
  return payload_;
}

std::int64_t Field::integer() const {
  std::string_view payload = payload_as(WireType::varint);
  return take_varint(payload);
}

float Field::real() const {
  std::string_view payload = payload_as(WireType::fixed32);
  return take_float(payload);
}

std::string_view Field::bytes() const { return payload_as(WireType::bytes); }

std::string_view Field::elements(WireType element) const {
  return type_ == WireType::bytes ? payload_ : payload_as(element);
}

}  // namespace plait::onnx
