#pragma once

#include <openssl/crypto.h>
#include <strings.h>

#include <string>
#include <string_view>

#include "runtime/server/models/sources.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {

/// The one word in a file.
inline std::string read_token(const std::string& file) {
  std::string token = read_file(file);
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  bool printable = !token.empty();
  for (const char c : token) printable &= c > ' ' && c <= '~';
  if (!printable) fail(Status::invalid, quote(file), " must hold a token: one word of ASCII");
  return token;
}

/// Whether an `Authorization` header has this token. The time taken does not tell how near it came.
inline bool bears_token(std::string_view header, std::string_view token) {
  constexpr std::string_view kScheme = "Bearer ";
  if (header.size() != kScheme.size() + token.size()) return false;
  return strncasecmp(header.data(), kScheme.data(), kScheme.size()) == 0 &&
         CRYPTO_memcmp(header.data() + kScheme.size(), token.data(), token.size()) == 0;
}

}  // namespace plait::server
