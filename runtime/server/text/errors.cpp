#include "runtime/server/text/errors.h"

namespace plait::server {
namespace {

std::pair<int, std::string_view> tei_kind(const Failure& failure) {
  const std::string reason = failure.details().reason;
  const int usual = codes_of(failure.status()).http;
  if (reason == "no_inputs") return {400, "Empty"};
  if (reason == "too_many_inputs") return {413, "Validation"};
  switch (failure.status()) {
    case Status::invalid:
    case Status::unsupported: return {422, "Validation"};
    case Status::queue_full:
    case Status::deadline: return {usual, "Overloaded"};
    case Status::unavailable: return {usual, "Unhealthy"};
    case Status::internal: return {424, "Backend"};
    default: return {usual, "Validation"};
  }
}

}  // namespace

HttpResponse openai_error(const Failure& failure) {
  HttpResponse response = error_response(failure);
  const auto [field, reason] = failure.details();
  const Json error{{"message", failure.what()},
                   {"type", response.status < 500 ? "invalid_request_error" : "server_error"},
                   {"param", field.empty() ? Json() : Json(field)},
                   {"code", reason.empty() ? codes_of(failure.status()).name : reason}};
  response.body = json_response({{"error", error}}).body;
  return response;
}

HttpResponse tei_error(const Failure& failure) {
  HttpResponse response = error_response(failure);
  const auto [status, kind] = tei_kind(failure);
  response.status = status;
  response.body = json_response({{"error", failure.what()}, {"error_type", kind}}).body;
  return response;
}

}  // namespace plait::server
