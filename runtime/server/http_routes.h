#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <utility>

#include "runtime/server/service.h"

namespace plait::server {

struct HttpRequest {
  std::string method;
  std::string target;
  // The headers that matter here; empty if absent.
  std::string authorization;
  std::string content_encoding;
  std::string json_size;  ///< Inference-Header-Content-Length
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  /// Further header lines, each with its CRLF.
  std::string headers;
  Body body;
  /// Another reply follows, and its body continues this one. None of those bodies is empty.
  bool more = false;
};

HttpResponse openai_error(const Failure& failure);

/// What each HTTP request means. It knows no socket. Any thread may use it.
class HttpRoutes {
 public:
  using Reply = std::function<void(HttpResponse)>;
  /// Serves a route under /v1, such as "chat/completions", or throws. It never waits.
  using Text = std::function<void(std::string_view route, std::string body, const std::stop_token&,
                                  const Reply&)>;

  explicit HttpRoutes(Service& service, Text text = {})
      : service_(service), text_(std::move(text)) {}

  /// Throws if the request may not be served. It needs no body, so call it before reading one.
  /// Only a health check without a body needs no token.
  void authorize(const HttpRequest& request, bool has_body = false) const;
  /// Never waits. `reply` is called until it is given no `more`, as `Service::infer` calls its
  /// `done`.
  void handle(HttpRequest request, const std::stop_token& stop, const Reply& reply);
  /// The bytes of all replies, on either port, that clients have yet to read.
  std::size_t unread_bytes() const { return service_.replies().held(); }
  /// In the form of the protocol that `target` belongs to. Counts the failure too.
  HttpResponse refuse(const Failure& failure, std::string_view target = {}) const;

 private:
  struct Exchange;

  /// Counts what it is given against the budget for replies, or gives the refusal instead.
  Reply within_budget(const std::string& target, const Reply& reply) const;
  void decode_and_route(HttpRequest& request, const std::stop_token& stop,
                        const Reply& reply) const;
  void route(const Exchange& exchange) const;
  bool route_model(const Exchange& exchange) const;
  bool route_repository(const Exchange& exchange) const;
  bool route_text(const Exchange& exchange) const;
  void infer(const Exchange& exchange, const std::string& model, const std::string& version) const;

  Service& service_;
  const Text text_;
  /// Decodes the bodies that would hold up other connections.
  TimerQueue large_bodies_;
};

}  // namespace plait::server
