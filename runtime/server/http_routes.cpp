#include "runtime/server/http_routes.h"

#include <algorithm>

#include "runtime/server/protocol/compression.h"
#include "runtime/server/protocol/json.h"
#include "runtime/server/protocol/text.h"
#include "runtime/server/reports.h"
#include "runtime/server/text/routes.h"

namespace plait::server {
namespace {

constexpr std::size_t kLargeBody = 1 << 20;

using Path = std::vector<std::string>;

/// In `pattern`, "*" stands for any one part.
bool matches(std::span<const std::string> path, std::initializer_list<std::string_view> pattern) {
  return std::ranges::equal(path, pattern, [](std::string_view part, std::string_view wanted) {
    return wanted == "*" || part == wanted;
  });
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

HttpResponse compressed(HttpResponse response, const std::string& encoding) try {
  response.body = Body(deflated(response.body, encoding == "gzip"));
  response.headers += "Content-Encoding: " + encoding + "\r\n";
  return response;
} catch (...) {
  return error_response(current_failure());
}

}  // namespace

struct HttpRoutes::Exchange {
  HttpRequest& request;
  Path path;
  const std::stop_token& stop;
  const HttpReply& reply;

  /// Whether the path from its part `first` on is this. Throws if it is, but not the method.
  bool is(std::string_view method, std::initializer_list<std::string_view> pattern,
          std::size_t first = 0) const {
    if (!matches(std::span(path).subspan(first), pattern)) return false;
    check_method(request, method);
    return true;
  }
};

void HttpRoutes::authorize(const HttpRequest& request, bool has_body) const {
  const Path path = path_of(request.target);
  if (has_body || !(matches(path, {"v2", "health", "*"}) || matches(path, {"health"}))) {
    service_.authorize(request.authorization);
  }
}

HttpResponse HttpRoutes::refusal(const Failure& failure, std::string_view target) const {
  service_.count_refusal(failure);
  return (target.empty() ? error_response : error_form(target))(failure);
}

HttpResponse HttpRoutes::refuse(const Failure& failure, const HttpRequest& request) const {
  HttpResponse response = refusal(failure, request.target);
  response.headers += cors_headers(request);
  return response;
}

std::string HttpRoutes::cors_headers(const HttpRequest& request) const {
  const auto allows = [&](const std::string& origin) {
    return origin == "*" || origin == request.origin;
  };
  const auto& origins = service_.options().cors_origins;
  const auto found = std::ranges::find_if(origins, allows);
  if (request.origin.empty() || found == origins.end()) return {};
  return base::str("Access-Control-Allow-Origin: ", *found, "\r\nVary: Origin\r\n",
                   "Access-Control-Expose-Headers: Inference-Header-Content-Length\r\n");
}

HttpReply HttpRoutes::finishing(const HttpRequest& request, const HttpReply& reply) const {
  return [this, target = request.target, cors = cors_headers(request), reply,
          in_parts = false](HttpResponse response) mutable {
    in_parts |= response.more;
    const ReplyBudget& budget = service_.replies();
    try {
      response.body = in_parts ? budget.count(response.body) : budget.admit(response.body);
    } catch (const Failure& failure) {
      response = refusal(failure, target);
    }
    response.headers += cors;
    reply(std::move(response));
  };
}

void HttpRoutes::handle(HttpRequest request, const std::stop_token& stop, const HttpReply& reply) {
  const HttpReply finished = finishing(request, reply);
  // A browser asks this first, and without the token.
  if (request.method == "OPTIONS" && !cors_headers(request).empty()) {
    return finished({.headers = base::str("Access-Control-Allow-Methods: GET, POST\r\n",
                                          "Access-Control-Allow-Headers: ", request.wanted_headers,
                                          "\r\nAccess-Control-Max-Age: 600\r\n")});
  }
  if (request.body.size() < kLargeBody && request.content_encoding.empty()) {
    return decode_and_route(request, stop, finished);
  }
  large_bodies_.post([this, request = std::move(request), stop, finished]() mutable {
    decode_and_route(request, stop, finished);
  });
}

void HttpRoutes::decode_and_route(HttpRequest& request, const std::stop_token& stop,
                                  const HttpReply& reply) {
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
    reply(refusal(current_failure(), request.target));
  }
}

void HttpRoutes::route(const Exchange& exchange) {
  const auto& [request, path, stop, reply] = exchange;
  if (exchange.is("GET", {"v2", "health", "live"})) return reply(json_response({{"live", true}}));
  if (exchange.is("GET", {"v2", "health", "ready"})) {
    const bool ready = service_.is_ready();
    // The protocol asks for a 4xx.
    return reply({.status = ready ? 200 : 400, .body = json_response({{"ready", ready}}).body});
  }
  if (exchange.is("GET", {"v2"})) return reply(json_response(server_metadata()));
  if (exchange.is("GET", {"metrics"})) {
    return reply({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                  .body = Body(metrics(service_))});
  }
  if (exchange.is("GET", {"v2", "models", "stats"})) {
    return reply(json_response(model_statistics(service_.repository().all())));
  }
  if (route_model(exchange) || route_repository(exchange)) return;
  if (route_text(service_, request, path, stop, reply)) return;
  if (path.size() > 1 && path[1].ends_with("sharedmemory")) {
    fail(Status::unsupported, "shared memory is not supported");
  }
  fail(Status::not_found, "there is no route ", quote(request.target));
}

bool HttpRoutes::route_model(const Exchange& exchange) {
  const Path& path = exchange.path;
  if (path.size() < 3 || path[0] != "v2" || path[1] != "models") return false;
  const std::string& model = path[2];
  const std::size_t rest = path.size() >= 5 && path[3] == "versions" ? 5 : 3;
  const std::string version = rest == 5 ? path[4] : "";
  const Repository& repository = service_.repository();
  if (exchange.is("POST", {"infer"}, rest)) {
    infer(exchange, model, version);
  } else if (exchange.is("GET", {}, rest)) {
    exchange.reply(json_response(model_metadata(repository, model, version)));
  } else if (exchange.is("GET", {"ready"}, rest)) {
    repository.find(model, version).back()->check_ready();
    exchange.reply(json_response({{"name", model}, {"ready", true}}));
  } else if (exchange.is("GET", {"config"}, rest)) {
    exchange.reply(json_response(model_config(*repository.find(model, version).back())));
  } else if (exchange.is("GET", {"stats"}, rest)) {
    exchange.reply(json_response(model_statistics(repository.find(model, version))));
  } else {
    return false;
  }
  return true;
}

bool HttpRoutes::route_repository(const Exchange& exchange) const {
  const auto done = [this, reply = exchange.reply](const std::optional<Failure>& failure) {
    reply(failure ? refusal(*failure) : json_response(Json::object()));
  };
  const std::string& body = exchange.request.body;
  if (exchange.is("POST", {"v2", "repository", "index"})) {
    const bool only_ready = decode_json_repository_request(body).only_ready;
    exchange.reply(json_response(repository_index(service_.repository(), only_ready)));
  } else if (exchange.is("POST", {"v2", "repository", "models", "*", "load"})) {
    service_.load(exchange.path[3], decode_json_repository_request(body).parameters, done);
  } else if (exchange.is("POST", {"v2", "repository", "models", "*", "unload"})) {
    service_.unload(exchange.path[3], done);
  } else {
    return false;
  }
  return true;
}

void HttpRoutes::infer(const Exchange& exchange, const std::string& model,
                       const std::string& version) {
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
  // A list is what a library sends unasked, and compressing tensors seldom repays its time.
  const std::string& accepted = exchange.request.accept_encoding;
  const auto done = [this, reply = exchange.reply,
                     encoding = accepted == "gzip" || accepted == "deflate" ? accepted : ""](
                        const InferResponse& result) {
    HttpResponse response = infer_response(result);
    if (encoding.empty() || response.status != 200) return reply(std::move(response));
    // It counts while it waits.
    response.body = service_.replies().count(response.body);
    large_bodies_.post([reply, response, encoding]() mutable {
      HttpResponse smaller = compressed(std::move(response), encoding);
      reply(std::move(smaller));
    });
  };
  service_.infer(std::move(request), exchange.stop, done);
}

}  // namespace plait::server
