#include "runtime/server/text/routes.h"

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/server/text/catalogue.h"
#include "runtime/server/text/errors.h"
#include "runtime/server/text/upload.h"

namespace plait::server {
namespace {

/// Python parses a body while all its other calls wait.
constexpr std::size_t kLargestBody = 16 << 20;

constexpr std::string_view kGeneration = "generation";
constexpr std::string_view kEmbedding = "embedding";
constexpr std::string_view kReranking = "reranking";
constexpr std::string_view kSequences = "classification";
constexpr std::string_view kTokens = "token-classification";
constexpr std::string_view kTranscription = "transcription";

/// One that a model answers. plait/_routes/models.py has what each does.
struct Route {
  std::string_view path;
  std::array<std::string_view, 4> tasks;
  /// So many of the tasks come first where a call names no model; 0 for all.
  std::size_t preferred = 0;
};

constexpr auto kRoutes = std::to_array<Route>({
    {"v1/completions", {kGeneration}},
    {"v1/chat/completions", {kGeneration}},
    {"v1/audio/transcriptions", {kTranscription}},
    {"v1/audio/translations", {kTranscription}},
    {"v1/embeddings", {kEmbedding}},
    {"v1/rerank", {kReranking}},
    {"v2/rerank", {kReranking}},
    {"embed", {kEmbedding}},
    {"rerank", {kReranking}},
    {"predict", {kSequences, kTokens, kReranking}, 2},
    {"tokenize", {kEmbedding, kReranking, kSequences, kTokens}},
    {"", {kEmbedding, kReranking, kSequences, kTokens}},
});

const Route* find_route(std::string_view path) {
  const auto found = std::ranges::find(kRoutes, path, &Route::path);
  return found == kRoutes.end() ? nullptr : &*found;
}

HttpReply as_plain_text(HttpReply reply) {
  return [reply = std::move(reply)](HttpResponse response) {
    if (response.status == 200 && !response.more)
      response.content_type = "text/plain; charset=utf-8";
    reply(std::move(response));
  };
}

void call(Service& service, const Route& route, HttpRequest& request, const std::stop_token& stop,
          const HttpReply& reply) {
  check_method(request, "POST");
  std::optional<Upload> upload;
  if (route.tasks[0] == kTranscription) {
    upload = decode_upload(request.content_type, std::move(request.body));
    request.body = std::move(upload->fields);
  }
  if (request.body.size() > kLargestBody)
    fail(Status::too_large, "the body has over ", kLargestBody, " bytes");
  TextRequestHead head = decode_json_text_head(request.body);
  if (head.model.empty()) head.model = query_value(request.target, "model");
  // For Cohere, the lowest goes first.
  if (route.path == "v2/rerank") head.priority = -head.priority;
  const std::span tasks(route.tasks.begin(), std::ranges::find(route.tasks, ""));
  const auto version = choose_text_model(service, head.model, route.path, tasks, route.preferred);
  Body payload(base::str(route.path, std::string(1, '\0'), version->model, std::string(1, '\0')));
  payload.add(Body(std::move(request.body)));
  if (upload) {
    payload.add(Body(std::string(1, '\0')));
    payload.add(upload->file);
  }
  call_text_model(service, version, head, payload, stop,
                  upload && upload->wants_plain_text ? as_plain_text(reply) : reply,
                  error_form(request.target));
}

}  // namespace

ErrorForm error_form(std::string_view target) {
  std::string_view path = target.substr(0, target.find('?'));
  if (path.starts_with('/')) path.remove_prefix(1);
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path.starts_with("v1/") || path == "v2/rerank") return openai_error;
  const bool is_tei = find_route(path) != nullptr || path == "info" || path == "health";
  return is_tei ? tei_error : error_response;
}

bool route_text(Service& service, HttpRequest& request, std::span<const std::string> path,
                const std::stop_token& stop, const HttpReply& reply) {
  std::string whole;
  for (const std::string& part : path) whole += (&part == path.data() ? "" : "/") + part;
  const auto describe = [&](const auto& make) {
    check_method(request, "GET");
    reply(json_response(make()));
  };
  constexpr std::string_view kModel = "v1/models/";
  if (const Route* route = find_route(whole)) {
    call(service, *route, request, stop, reply);
  } else if (whole == "v1/models") {
    describe([&] { return openai_models(service); });
  } else if (whole.starts_with(kModel)) {
    describe([&] { return openai_model(service, whole.substr(kModel.size())); });
  } else if (whole == "info") {
    describe([&] { return tei_info(service, query_value(request.target, "model")); });
  } else if (whole == "health") {
    check_method(request, "GET");
    reply(service.is_ready() ? json_response({{"ready", true}})
                             : tei_error({Status::unavailable, "the server is not ready"}));
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::server
