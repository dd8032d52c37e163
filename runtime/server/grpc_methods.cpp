#include "runtime/server/grpc_methods.h"

#include <limits>

#include "runtime/server/protocol/protobuf.h"
#include "runtime/server/protocol/text.h"
#include "runtime/server/reports.h"

namespace plait::server {
namespace {

/// gRPC's own, which Kubernetes probes.
constexpr std::string_view kHealthCheck = "/grpc.health.v1.Health/Check";

/// Protobuf reads no larger message.
constexpr std::size_t kLargestMessage = std::numeric_limits<std::int32_t>::max();

/// Empty for a method of another service.
std::string_view name_of(std::string_view method) {
  constexpr std::string_view kService = "/inference.GRPCInferenceService/";
  return method.starts_with(kService) ? method.substr(kService.size()) : "";
}

/// The parameter of a ModelInferResponse by which Triton's clients know a request's last reply.
std::string final_mark() {
  std::string value;
  put_integer(value, 1, 1);
  std::string entry;
  put_bytes(entry, 1, "triton_final_response");
  put_bytes(entry, 2, value);
  std::string field;
  put_bytes(field, 4, entry);
  return field;
}

/// A ModelStreamInferResponse.
Body stream_message(const InferResponse& result) {
  Body inner = encode_protobuf_response(result);
  inner.add(Body(final_mark()));
  std::string wire;
  if (result.failure) put_bytes(wire, 1, result.failure->what());
  put_size(wire, 2, inner.size());
  Body body(std::move(wire));
  body.add(inner);
  return body;
}

/// Counts the reply against the budget for replies, or gives the refusal instead.
GrpcResponse infer_response(Service& service, const InferResponse& result, bool stream) try {
  if (result.failure && !stream) return {result.failure};
  const Body message = stream ? stream_message(result) : encode_protobuf_response(result);
  if (message.size() > kLargestMessage) {
    fail(Status::too_large, "the reply has ", message.size(), " bytes, but gRPC carries at most ",
         kLargestMessage, ": use HTTP");
  }
  return {.message = service.replies().admit(message)};
} catch (...) {
  const Failure failure = current_failure();
  // In a stream, a failure that has no room either, for its long id, ends the call.
  if (result.failure) return {failure};
  service.count_refusal(failure);
  return infer_response(service, {failure, result.model, result.version, result.id}, stream);
}

bool is_model_ready(const Repository& repository, const std::string& model,
                    const std::string& version) try {
  repository.find(model, version).back()->runnable->check_ready();
  return true;
} catch (const Failure&) {
  return false;
}

/// The reply to a method that only asks.
Message describe(const Service& service, std::string_view method, std::string_view message) {
  const std::string_view name = name_of(method);
  const Repository& repository = service.repository();
  if (method == kHealthCheck) return Message().integer("status", 1, service.is_ready() ? 1 : 2);
  if (name == "ServerLive") return Message().flag("live", 1, true);
  if (name == "ServerReady") return Message().flag("ready", 1, service.is_ready());
  if (name == "ServerMetadata") return server_metadata();
  if (name == "RepositoryIndex") {
    bool only_ready = false;
    for_each_field(message, [&](const onnx::Field& field) {
      if (field.number() == 2) only_ready = field.integer() != 0;
    });
    return Message().parts("models", 1, repository_index(repository, only_ready));
  }
  if (name.starts_with("Model")) {
    const std::string model(bytes_field(message, 1));
    const std::string version(bytes_field(message, 2));
    if (name == "ModelReady")
      return Message().flag("ready", 1, is_model_ready(repository, model, version));
    if (name == "ModelMetadata") return model_metadata(repository, model, version);
    if (name == "ModelConfig") {
      return Message().part("config", 1, model_config(*repository.find(model, version).back()));
    }
    if (name == "ModelStatistics") {
      return model_statistics(model.empty() ? repository.all() : repository.find(model, version));
    }
  }
  if (name.find("SharedMemory") != std::string_view::npos) {
    fail(Status::unsupported, "shared memory is not supported");
  }
  fail(Status::unsupported, "there is no method ", quote(method));
}

void route(Service& service, std::string_view method, std::string_view message,
           const std::stop_token& stop, const GrpcReply& reply) {
  const std::string_view name = name_of(method);
  if (const bool stream = is_grpc_stream(method); stream || name == "ModelInfer") {
    return service.infer(decode_protobuf_request(message, service.options().max_request_size), stop,
                         [&service, stream, reply](const InferResponse& result) {
                           reply(infer_response(service, result, stream));
                         });
  }
  if (name != "RepositoryModelLoad" && name != "RepositoryModelUnload") {
    return reply({.message = Body(describe(service, method, message).protobuf())});
  }
  const std::string model(bytes_field(message, 2));
  const auto done = [&service, reply](const std::optional<Failure>& failure) {
    if (failure) service.count_refusal(*failure);
    reply({failure});
  };
  if (name == "RepositoryModelUnload") return service.unload(model, done);
  std::vector<std::string> parameters;
  if (const std::string_view entry = bytes_field(message, 3); !entry.empty()) {
    parameters.emplace_back(bytes_field(entry, 1));
  }
  service.load(model, parameters, done);
}

/// So that a client can tell which request of its stream was malformed.
std::string id_of(std::string_view request) try {
  return as_utf8(bytes_field(request, 3));
} catch (const Failure&) {
  return {};
}

}  // namespace

void authorize_grpc(const Service& service, std::string_view method,
                    std::string_view authorization) {
  const std::string_view name = name_of(method);
  if (name != "ServerLive" && name != "ServerReady" && method != kHealthCheck)
    service.authorize(authorization);
}

bool is_grpc_stream(std::string_view method) { return name_of(method) == "ModelStreamInfer"; }

void handle_grpc(Service& service, std::string_view method, std::string_view message,
                 const std::stop_token& stop, const GrpcReply& reply) {
  try {
    route(service, method, message, stop, reply);
  } catch (...) {
    const Failure failure = current_failure();
    service.count_refusal(failure);
    reply(infer_response(service, {.failure = failure, .id = id_of(message)},
                         is_grpc_stream(method)));
  }
}

}  // namespace plait::server
