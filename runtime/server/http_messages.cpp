#include "runtime/server/http_messages.h"

#include <algorithm>

#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

std::string unescaped(std::string_view part, std::string_view target) {
  std::string text;
  for (std::size_t i = 0; i < part.size(); ++i) {
    unsigned char code = 0;
    const char* next = part.data() + i + 1;
    if (part[i] != '%') {
      text += part[i];
    } else if (i + 2 < part.size() && std::from_chars(next, next + 2, code, 16).ptr == next + 2) {
      text += static_cast<char>(code);
      i += 2;
    } else {
      fail(Status::invalid, "the path ", quote(target), " has a '%' that starts no escape");
    }
  }
  return text;
}

/// Removes its first character, and what follows up to the separator, which it returns.
std::string_view take_part(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(1, rest.substr(1).find(separator));
  rest.remove_prefix(part.size() + 1);
  return part;
}

}  // namespace

std::vector<std::string> path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (target.ends_with('/')) target.remove_suffix(1);
  std::vector<std::string> path;
  for (std::string_view rest = target; rest.starts_with('/');)
    path.push_back(unescaped(take_part(rest, '/'), target));
  return path;
}

std::string query_value(std::string_view target, std::string_view name) {
  const std::string start = std::string(name) + '=';
  for (auto rest = target.substr(std::min(target.find('?'), target.size())); !rest.empty();) {
    std::string pair(take_part(rest, '&'));
    std::ranges::replace(pair, '+', ' ');
    if (pair.starts_with(start)) return unescaped(pair.substr(start.size()), target);
  }
  return {};
}

void check_method(const HttpRequest& request, std::string_view method) {
  if (request.method == method || (request.method == "HEAD" && method == "GET")) return;
  fail(Status::wrong_method, quote(request.target), " takes ", method, ", not ",
       quote(request.method));
}

HttpResponse error_response(const Failure& failure) {
  HttpResponse response = json_response({{"error", failure.what()}});
  response.status = codes_of(failure.status()).http;
  if (failure.status() == Status::unauthenticated)
    response.headers = "WWW-Authenticate: Bearer\r\n";
  return response;
}

}  // namespace plait::server
