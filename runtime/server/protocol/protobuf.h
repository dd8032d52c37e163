#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "graph/onnx/proto/wire.h"
#include "runtime/server/protocol/inference.h"

// The protocol's gRPC form, as messages.proto gives it. Requests are read in place: a generated
// parser would copy their tensors, and would allocate many times their size before any limit held.
namespace plait::server {

/// Visits a message's fields. Throws a failure where the bytes are not protobuf.
void for_each_field(std::string_view message, const std::function<void(const onnx::Field&)>& visit);

/// The last string or message with that number, or none.
std::string_view bytes_field(std::string_view message, std::uint64_t number);

/// A ModelInferRequest. `room` limits the bytes of the tensors.
InferRequest decode_protobuf_request(std::string_view message, std::size_t room);

/// A ModelInferRequest with these inputs, and nothing else.
Body encode_protobuf_request(const Tensors& inputs);

/// A ModelInferResponse.
Body encode_protobuf_response(const InferResponse& response);

/// A ModelStreamInferResponse, which may hold a failure.
Body encode_protobuf_stream_response(const InferResponse& response);

}  // namespace plait::server
