#include "runtime/server/protocol/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>
#include <new>

#include "runtime/server/protocol/failure.h"

namespace plait::server {

std::string inflated(std::string_view compressed, std::size_t limit) {
  constexpr int kEitherFormat = 32;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(compressed.data()),
                  .avail_in = static_cast<uInt>(compressed.size())};
  if (inflateInit2(&stream, MAX_WBITS + kEitherFormat) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string result;
  std::array<char, 32768> piece;
  int state = Z_OK;
  while (state == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    state = inflate(&stream, Z_NO_FLUSH);
    if (stream.total_out > limit) {
      fail(Status::too_large, "the body decompresses to over ", limit,
           " bytes (see --max-request-size)");
    }
    result.append(piece.data(), piece.size() - stream.avail_out);
  }
  if (state != Z_STREAM_END || stream.avail_in > 0) {
    fail(Status::invalid, "the body is not compressed as its Content-Encoding says");
  }
  return result;
}

std::string deflated(const Body& body, bool as_gzip) {
  constexpr int kGzip = 16;
  constexpr int kMemoryLevel = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + (as_gzip ? kGzip : 0),
                   kMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  std::string result;
  std::array<char, 32768> piece;
  const auto add = [&](std::string_view bytes, int flush) {
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = static_cast<uInt>(bytes.size());
    do {
      stream.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream.avail_out = piece.size();
      deflate(&stream, flush);
      result.append(piece.data(), piece.size() - stream.avail_out);
    } while (stream.avail_out == 0);
  };
  // zlib counts in 32 bits.
  constexpr std::size_t kStep = 1 << 30;
  for (const Body::Piece& each : body.pieces()) {
    for (std::size_t at = 0; at < each.bytes.size(); at += kStep)
      add(each.bytes.substr(at, kStep), Z_NO_FLUSH);
  }
  add({}, Z_FINISH);
  return result;
}

}  // namespace plait::server
