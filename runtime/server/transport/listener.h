#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "runtime/server/http_routes.h"
#include "runtime/server/service.h"

namespace plait::server {

/// A port, and the threads that serve it. Close the service before dropping it.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual int port() const = 0;
  /// Takes no more connections, and ends each one once it has been answered. Does not wait.
  virtual void begin_drain() = 0;
  /// Returns whether all have ended by then.
  virtual bool wait_until_drained(Clock::time_point deadline) = 0;
};

struct ListenerSettings {
  /// In PEM; empty without TLS.
  std::string certificate;
  std::string key;
  std::size_t most_connections = 0;
};

// These throw if they cannot listen.
std::unique_ptr<Listener> listen_http(Service& service, const ListenerSettings& settings);
std::unique_ptr<Listener> listen_grpc(Service& service, const ListenerSettings& settings);

/// "127.0.0.1:8000", or "[::1]:8000".
inline std::string address_text(const std::string& host, int port) {
  return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' +
         std::to_string(port);
}

/// A connection with no request is closed after this many client timeouts.
inline constexpr int kIdleFactor = 10;

}  // namespace plait::server
