#pragma once

#include <stop_token>
#include <string>

#include "runtime/server/http_messages.h"
#include "runtime/server/service.h"

namespace plait::server {

/// What each HTTP request means. It knows no socket. Any thread may use it.
class HttpRoutes {
 public:
  explicit HttpRoutes(Service& service) : service_(service) {}

  /// Throws if the request may not be served. It needs no body, so call it before reading one.
  /// Only a health check without a body needs no token.
  void authorize(const HttpRequest& request, bool has_body = false) const;
  /// Never waits. `reply` is called as `Service::infer` calls its `done`.
  void handle(HttpRequest request, const std::stop_token& stop, const HttpReply& reply);
  /// The bytes of all replies, on either port, that clients have yet to read.
  std::size_t unread_bytes() const { return service_.replies().held(); }
  /// For a request that `handle` will not get. Counts the failure too.
  HttpResponse refuse(const Failure& failure, const HttpRequest& request) const;

 private:
  struct Exchange;

  /// In the form of the protocol that `target` belongs to. Counts the failure too.
  HttpResponse refusal(const Failure& failure, std::string_view target = "/v2") const;
  /// What lets the page that sent the request read the reply. Empty unless its origin is allowed.
  std::string cors_headers(const HttpRequest& request) const;
  /// Adds those to what it is given, and counts it against the budget for replies, or gives the
  /// refusal instead.
  HttpReply finishing(const HttpRequest& request, const HttpReply& reply) const;
  void decode_and_route(HttpRequest& request, const std::stop_token& stop, const HttpReply& reply);
  void route(const Exchange& exchange);
  bool route_model(const Exchange& exchange);
  bool route_repository(const Exchange& exchange) const;
  void infer(const Exchange& exchange, const std::string& model, const std::string& version);

  Service& service_;
  /// Decodes and compresses the bodies that would hold up other connections.
  TimerQueue large_bodies_;
};

}  // namespace plait::server
