#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::onnxruntime {

/// A protobuf message that is being written. Weights stay where they are until it is stored.
class Message {
 public:
  Message& integer(int field, std::int64_t value) {
    varint(field << 3);
    varint(value);
    return *this;
  }

  Message& real(int field, float value) {
    varint(field << 3 | 5);
    own({reinterpret_cast<const char*>(&value), sizeof(value)});
    return *this;
  }

  Message& text(int field, std::string_view value) {
    start(field, value.size());
    own(value);
    return *this;
  }

  /// `value` must outlive the message.
  Message& borrow(int field, std::string_view value) {
    start(field, value.size());
    refer(value);
    return *this;
  }

  Message& nested(int field, const Message& inner) {
    start(field, inner.size_);
    for (const Piece& piece : inner.pieces_) {
      own(piece.owned);
      refer(piece.borrowed);
    }
    return *this;
  }

  /// Its bytes, end to end.
  std::vector<std::string_view> pieces() const {
    std::vector<std::string_view> all;
    for (const Piece& piece : pieces_) all.insert(all.end(), {piece.owned, piece.borrowed});
    return all;
  }

 private:
  struct Piece {
    std::string owned;
    std::string_view borrowed;
  };

  void start(int field, std::size_t length) {
    varint(field << 3 | 2);
    varint(length);
  }

  void varint(std::uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    own(bytes + static_cast<char>(value));
  }

  void own(std::string_view bytes) {
    pieces_.back().owned += bytes;
    size_ += bytes.size();
  }

  void refer(std::string_view bytes) {
    if (bytes.empty()) return;
    pieces_.back().borrowed = bytes;
    pieces_.emplace_back();
    size_ += bytes.size();
  }

  std::vector<Piece> pieces_{1};
  std::size_t size_ = 0;
};

}  // namespace plait::onnxruntime
