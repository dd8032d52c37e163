#include "runtime/server/grpc_methods.h"

#include <google/protobuf/util/json_util.h>

#include <limits>

#include "runtime/server/protocol/messages.pb.h"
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

/// Counts the reply against the budget for replies, or gives the refusal instead.
GrpcResponse infer_response(Service& service, const InferResponse& result, bool stream) try {
  if (result.failure && !stream) return {result.failure};
  const Body message =
      stream ? encode_protobuf_stream_response(result) : encode_protobuf_response(result);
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
  repository.find(model, version).back()->check_ready();
  return true;
} catch (const Failure&) {
  return false;
}

/// A reply of HTTP's, as that message.
template <class Message>
Body as(const Json& reply) {
  Message message;
  const auto status = google::protobuf::util::JsonStringToMessage(json_text(reply), &message);
  if (!status.ok()) fail(Status::internal, "messages.proto lacks a reply: ", status.message());
  return Body(message.SerializeAsString());
}

/// The reply to a method that only asks.
Body describe(const Service& service, std::string_view method, std::string_view message) {
  const std::string_view name = name_of(method);
  const Repository& repository = service.repository();
  if (method == kHealthCheck) {
    return as<pb::HealthCheckResponse>(
        {{"status", service.is_ready() ? "SERVING" : "NOT_SERVING"}});
  }
  if (name == "ServerLive") return as<pb::ServerLiveResponse>({{"live", true}});
  if (name == "ServerReady") return as<pb::ReadyResponse>({{"ready", service.is_ready()}});
  if (name == "ServerMetadata") return as<pb::ServerMetadataResponse>(server_metadata());
  if (name == "RepositoryIndex") {
    bool ready = false;
    for_each_field(message, [&](const onnx::Field& field) {
      if (field.number() == pb::RepositoryIndexRequest::kReadyFieldNumber)
        ready = field.integer() != 0;
    });
    return as<pb::RepositoryIndexResponse>({{"models", repository_index(repository, ready)}});
  }
  if (name.starts_with("Model")) {
    const std::string model(bytes_field(message, pb::ModelRequest::kNameFieldNumber));
    const std::string version(bytes_field(message, pb::ModelRequest::kVersionFieldNumber));
    if (name == "ModelReady")
      return as<pb::ReadyResponse>({{"ready", is_model_ready(repository, model, version)}});
    if (name == "ModelMetadata")
      return as<pb::ModelMetadataResponse>(model_metadata(repository, model, version));
    if (name == "ModelConfig") {
      return as<pb::ModelConfigResponse>(
          {{"config", model_config(*repository.find(model, version).back())}});
    }
    if (name == "ModelStatistics") {
      return as<pb::ModelStatisticsResponse>(
          model_statistics(model.empty() ? repository.all() : repository.find(model, version)));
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
    return reply({.message = describe(service, method, message)});
  }
  using Request = pb::RepositoryModelRequest;
  const std::string model(bytes_field(message, Request::kModelNameFieldNumber));
  const auto done = [&service, reply](const std::optional<Failure>& failure) {
    if (failure) service.count_refusal(*failure);
    reply({failure});
  };
  if (name == "RepositoryModelUnload") return service.unload(model, done);
  std::vector<std::string> parameters;
  if (const auto entry = bytes_field(message, Request::kParametersFieldNumber); !entry.empty()) {
    parameters.emplace_back(bytes_field(entry, pb::Parameter::kKeyFieldNumber));
  }
  service.load(model, parameters, done);
}

/// So that a client can tell which request of its stream was malformed.
std::string id_of(std::string_view request) try {
  return as_utf8(bytes_field(request, pb::ModelInferRequest::kIdFieldNumber));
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
