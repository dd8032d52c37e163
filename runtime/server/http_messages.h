#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/server/protocol/body.h"
#include "runtime/server/protocol/failure.h"
#include "runtime/server/protocol/json_value.h"

namespace plait::server {

struct HttpRequest {
  std::string method;
  std::string target;
  // The headers that matter here; empty if absent.
  std::string authorization;
  std::string content_type;
  std::string content_encoding;
  std::string accept_encoding;
  std::string origin;
  std::string wanted_headers;  ///< Access-Control-Request-Headers
  std::string json_size;       ///< Inference-Header-Content-Length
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

/// It is called until it is given no `more`.
using HttpReply = std::function<void(HttpResponse)>;

/// The parts of a target between slashes, with their escapes undone.
std::vector<std::string> path_of(std::string_view target);
/// The value of that name in a target's query. Empty if there is none.
std::string query_value(std::string_view target, std::string_view name);

/// Throws unless the request has that method. HEAD stands for GET.
void check_method(const HttpRequest& request, std::string_view method);

inline HttpResponse json_response(const Json& value) { return {.body = Body(json_text(value))}; }
/// In KServe's form.
HttpResponse error_response(const Failure& failure);

}  // namespace plait::server
