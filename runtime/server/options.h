#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "plait/core.h"
#include "runtime/server/protocol/failure.h"

namespace plait::server {

/// What `plait serve` was asked for. docs/serving.md explains each.
struct Options {
  std::vector<std::string> models;

  std::string host = "127.0.0.1";
  int http_port = 8000;
  int grpc_port = 8001;
  std::string tls_certificate;
  std::string tls_key;
  std::string token_file;
  std::vector<std::string> cors_origins;

  int workers = 0;
  std::vector<std::string> devices;
  /// Its device is not used.
  CompileOptions compile{.hint = Hint::throughput};

  std::vector<std::string> logits_processors;
  std::size_t kv_cache_bytes = std::size_t{4} << 30;
  bool share_prefixes = false;

  /// For all processes together; 0 for the default.
  std::size_t memory_limit = 0;

  bool allow_load = false;
  std::chrono::milliseconds poll{0};

  int queue_limit = 1024;
  std::size_t max_request_size = std::size_t{128} << 20;
  std::chrono::milliseconds client_timeout = std::chrono::seconds(30);
  std::chrono::milliseconds worker_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(25);
  bool log_requests = false;

  /// If it was asked for: the text, and nothing else is set.
  std::string help;
  /// Set in a worker process: its number.
  std::optional<int> worker;

  /// The bytes that all bodies on their way in may have. So may all admitted inputs, and all
  /// replies.
  std::size_t request_memory() const { return 16 * max_request_size; }
};

class WrongUsage : public Failure {
 public:
  explicit WrongUsage(std::string_view message) : Failure(Status::invalid, message) {}
};

/// The library parses its own arguments, since every launcher and every worker has the same ones.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace plait::server
