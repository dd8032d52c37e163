// Any bytes are either refused as a client's fault, or are a request whose tensors survive being
// sent on in both of the protocol's forms. The first byte chooses the decoder.
#include <cstdint>
#include <cstdlib>

#include "runtime/server/models/config.h"
#include "runtime/server/protocol/compression.h"
#include "runtime/server/protocol/json.h"
#include "runtime/server/protocol/protobuf.h"
#include "runtime/server/text/upload.h"

namespace plait::server {
namespace {

constexpr std::size_t kRoom = 1 << 16;

std::string joined(const Body& body) {
  std::string bytes;
  for (const Body::Piece& piece : body.pieces()) bytes += piece.bytes;
  return bytes;
}

InferRequest decode(char kind, std::string_view bytes) {
  switch (kind) {
    case 'c': parse_config(bytes); return {};
    case 'r': decode_json_repository_request(bytes); return {};
    case 'u': decode_upload("multipart/form-data; boundary=b", std::string(bytes)); return {};
    case 'z': return decode_json_request(inflated(bytes, kRoom), "", kRoom);
    case 'p': return decode_protobuf_request(bytes, kRoom);
  }
  // A null ends the JSON, in place of the header that gives its size.
  const std::string_view json = bytes.substr(0, bytes.find('\0'));
  return decode_json_request(json, bytes.substr(std::min(json.size() + 1, bytes.size())), kRoom);
}

void check(const InferRequest& request) {
  const std::string wire = joined(encode_protobuf_request(Tensors(request.inputs)));
  const InferRequest again = decode_protobuf_request(wire, kRoom);
  if (joined(encode_protobuf_request(Tensors(again.inputs))) != wire) std::abort();

  InferResponse response{.id = request.id};
  for (const auto& [name, tensor] : request.inputs) {
    response.outputs.push_back({name, tensor, tensor.kind() == Tensor::Kind::strings});
  }
  const JsonResponse reply = encode_json_response(response);
  const std::string json =
      joined(reply.body).substr(0, reply.json_size.value_or(reply.body.size()));
  // Apart from what is not finite, it must be JSON.
  if (json.find("NaN") == std::string::npos && json.find("Infinity") == std::string::npos) {
    decode_json_repository_request(json);
  }
}

}  // namespace
}  // namespace plait::server

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace plait::server;
  if (size == 0) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  InferRequest request;
  try {
    request = decode(bytes[0], bytes.substr(1));
  } catch (const Failure& failure) {
    if (codes_of(failure.status()).http / 100 != 4) std::abort();
    return 0;
  }
  check(request);
  return 0;
}
