#include "runtime/server/http_routes.h"

#include <algorithm>

#include "runtime/server/protocol/inflate.h"
#include "runtime/server/protocol/json.h"
#include "runtime/server/protocol/text.h"
#include "runtime/server/reports.h"

namespace plait::server {
namespace {

constexpr std::size_t kLargeBody = 1 << 20;

using Path = std::vector<std::string>;

/// The parts between slashes, with their escapes undone.
Path path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (target.ends_with('/')) target.remove_suffix(1);
  Path path;
  for (std::size_t i = 0; i < target.size(); ++i) {
    unsigned char code = 0;
    const char* next = target.data() + i + 1;
    if (target[i] == '/') {
      path.emplace_back();
    } else if (path.empty()) {
      break;
    } else if (target[i] != '%') {
      path.back() += target[i];
    } else if (i + 2 < target.size() && std::from_chars(next, next + 2, code, 16).ptr == next + 2) {
      path.back() += static_cast<char>(code);
      i += 2;
    } else {
      fail(Status::invalid, "the path ", quote(target), " has a '%' that starts no escape");
    }
  }
  return path;
}

/// In `pattern`, "*" stands for any one part.
bool matches(std::span<const std::string> path, std::initializer_list<std::string_view> pattern) {
  return std::ranges::equal(path, pattern, [](std::string_view part, std::string_view wanted) {
    return wanted == "*" || part == wanted;
  });
}

HttpResponse json(const Json& value) { return {.body = Body(json_text(value))}; }

HttpResponse error_response(const Failure& failure) {
  HttpResponse response = json({{"error", failure.what()}});
  response.status = codes_of(failure.status()).http;
  if (failure.status() == Status::unauthenticated)
    response.headers = "WWW-Authenticate: Bearer\r\n";
  return response;
}

HttpResponse infer_response(const InferResponse& result) {
  if (result.failure) return error_response(*result.failure);
  try {
    JsonResponse encoded = encode_json_response(result);
    if (!encoded.json_size) return {.body = std::move(encoded.body)};
    return {.content_type = "application/octet-stream",
            .headers = base::str("Inference-Header-Content-Length: ", *encoded.json_size, "\r\n"),
            .body = std::move(encoded.body)};
  } catch (...) {
    return error_response(current_failure());
  }
}

}  // namespace

HttpResponse openai_error(const Failure& failure) {
  HttpResponse response = error_response(failure);
  const Json error{{"message", failure.what()},
                   {"type", response.status < 500 ? "invalid_request_error" : "server_error"},
                   {"code", codes_of(failure.status()).name}};
  response.body = json({{"error", error}}).body;
  return response;
}

struct HttpRoutes::Exchange {
  const HttpRequest& request;
  Path path;
  const std::stop_token& stop;
  const Reply& reply;

  /// Whether the path from its part `first` on is this. Throws if it is, but not the method.
  bool is(std::string_view method, std::initializer_list<std::string_view> pattern,
          std::size_t first = 0) const {
    if (!matches(std::span(path).subspan(first), pattern)) return false;
    if (request.method == method || (request.method == "HEAD" && method == "GET")) return true;
    fail(Status::wrong_method, quote(request.target), " takes ", method, ", not ",
         quote(request.method));
  }
};

void HttpRoutes::authorize(const HttpRequest& request, bool has_body) const {
  if (has_body || !matches(path_of(request.target), {"v2", "health", "*"})) {
    service_.authorize(request.authorization);
  }
}

HttpResponse HttpRoutes::refuse(const Failure& failure, std::string_view target) const {
  service_.count_refusal(failure);
  return target.starts_with("/v1/") ? openai_error(failure) : error_response(failure);
}

HttpRoutes::Reply HttpRoutes::within_budget(const std::string& target, const Reply& reply) const {
  return [this, target, reply, in_parts = false](HttpResponse response) mutable {
    in_parts |= response.more;
    const ReplyBudget& budget = service_.replies();
    try {
      response.body = in_parts ? budget.count(response.body) : budget.admit(response.body);
    } catch (const Failure& failure) {
      response = refuse(failure, target);
    }
    reply(std::move(response));
  };
}

void HttpRoutes::handle(HttpRequest request, const std::stop_token& stop, const Reply& reply) {
  const Reply counted = within_budget(request.target, reply);
  if (request.body.size() < kLargeBody && request.content_encoding.empty()) {
    return decode_and_route(request, stop, counted);
  }
  large_bodies_.post([this, request = std::move(request), stop, counted]() mutable {
    decode_and_route(request, stop, counted);
  });
}

void HttpRoutes::decode_and_route(HttpRequest& request, const std::stop_token& stop,
                                  const Reply& reply) const {
  try {
    if (stop.stop_requested()) fail(Status::cancelled, "the client has gone");
    authorize(request);
    const std::string& encoding = request.content_encoding;
    if (encoding == "gzip" || encoding == "deflate") {
      request.body = inflated(request.body, service_.options().max_request_size);
    } else if (!encoding.empty() && encoding != "identity") {
      fail(Status::unsupported, "the Content-Encoding ", quote(encoding),
           " is not gzip or deflate");
    }
    route({request, path_of(request.target), stop, reply});
  } catch (...) {
    reply(refuse(current_failure(), request.target));
  }
}

void HttpRoutes::route(const Exchange& exchange) const {
  const auto& [request, path, stop, reply] = exchange;
  if (exchange.is("GET", {"v2", "health", "live"})) return reply(json({{"live", true}}));
  if (exchange.is("GET", {"v2", "health", "ready"})) {
    const bool ready = service_.is_ready();
    // The protocol asks for a 4xx.
    return reply({.status = ready ? 200 : 400, .body = json({{"ready", ready}}).body});
  }
  if (exchange.is("GET", {"v2"})) return reply(json(server_metadata()));
  if (exchange.is("GET", {"metrics"})) {
    return reply({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                  .body = Body(metrics(service_))});
  }
  if (exchange.is("GET", {"v2", "models", "stats"})) {
    return reply(json(model_statistics(service_.repository().all())));
  }
  if (route_model(exchange) || route_repository(exchange) || route_text(exchange)) return;
  if (path.size() > 1 && path[1].ends_with("sharedmemory")) {
    fail(Status::unsupported, "shared memory is not supported");
  }
  fail(Status::not_found, "there is no route ", quote(request.target));
}

bool HttpRoutes::route_model(const Exchange& exchange) const {
  const Path& path = exchange.path;
  if (path.size() < 3 || path[0] != "v2" || path[1] != "models") return false;
  const std::string& model = path[2];
  const std::size_t rest = path.size() >= 5 && path[3] == "versions" ? 5 : 3;
  const std::string version = rest == 5 ? path[4] : "";
  const Repository& repository = service_.repository();
  if (exchange.is("POST", {"infer"}, rest)) {
    infer(exchange, model, version);
  } else if (exchange.is("GET", {}, rest)) {
    exchange.reply(json(model_metadata(repository, model, version)));
  } else if (exchange.is("GET", {"ready"}, rest)) {
    repository.find(model, version).back()->runnable->check_ready();
    exchange.reply(json({{"name", model}, {"ready", true}}));
  } else if (exchange.is("GET", {"config"}, rest)) {
    exchange.reply(json(model_config(*repository.find(model, version).back())));
  } else if (exchange.is("GET", {"stats"}, rest)) {
    exchange.reply(json(model_statistics(repository.find(model, version))));
  } else {
    return false;
  }
  return true;
}

bool HttpRoutes::route_repository(const Exchange& exchange) const {
  const auto done = [this, reply = exchange.reply](const std::optional<Failure>& failure) {
    reply(failure ? refuse(*failure) : json(Json::object()));
  };
  const std::string& body = exchange.request.body;
  if (exchange.is("POST", {"v2", "repository", "index"})) {
    const bool only_ready = decode_json_repository_request(body).only_ready;
    exchange.reply(json(repository_index(service_.repository(), only_ready)));
  } else if (exchange.is("POST", {"v2", "repository", "models", "*", "load"})) {
    service_.load(exchange.path[3], decode_json_repository_request(body).parameters, done);
  } else if (exchange.is("POST", {"v2", "repository", "models", "*", "unload"})) {
    service_.unload(exchange.path[3], done);
  } else {
    return false;
  }
  return true;
}

bool HttpRoutes::route_text(const Exchange& exchange) const {
  const auto& [request, path, stop, reply] = exchange;
  if (!text_ ||
      !(exchange.is("GET", {"v1", "models"}) || exchange.is("GET", {"v1", "models", "*"}) ||
        exchange.is("POST", {"v1", "completions"}) || exchange.is("POST", {"v1", "embeddings"}) ||
        exchange.is("POST", {"v1", "chat", "completions"}))) {
    return false;
  }
  text_(path.size() == 2 ? path[1] : path[1] + '/' + path[2], request.body, stop, reply);
  return true;
}

void HttpRoutes::infer(const Exchange& exchange, const std::string& model,
                       const std::string& version) const {
  const std::string_view body = exchange.request.body;
  const std::string& header = exchange.request.json_size;
  const auto json_size = header.empty() ? body.size() : parse_number<std::size_t>(header);
  if (!json_size || *json_size > body.size()) {
    fail(Status::invalid, "Inference-Header-Content-Length is ", quote(header),
         ", but the body has ", body.size(), " bytes");
  }
  if (*json_size == 0 && !body.empty())
    fail(Status::unsupported, "raw binary requests, with no JSON, are not supported");
  InferRequest request = decode_json_request(body.substr(0, *json_size), body.substr(*json_size),
                                             service_.options().max_request_size);
  request.model = model;
  request.version = version;
  service_.infer(
      std::move(request), exchange.stop,
      [reply = exchange.reply](const InferResponse& result) { reply(infer_response(result)); });
}

}  // namespace plait::server
