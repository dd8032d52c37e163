#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/server/http_routes.h"

namespace plait::server {

/// OpenAI's routes. Tokenizers, chat templates and logits processors are Python's, so these go to a
/// process of their own, plait/_routes/process.py. A call starts it if none runs. Any thread may
/// use this.
class TextRoutes {
 public:
  /// `launcher` is as in entry.h.
  TextRoutes(Service& service, std::vector<std::string> launcher);
  ~TextRoutes() { close(); }

  /// Loads the decoders and the processors, if there are any, or throws.
  void start();
  /// Fails what is in flight and all that follows. When it returns, no reply is being given.
  void close();

  /// As `HttpRoutes::Text`.
  void handle(std::string_view route, std::string body, const std::stop_token& stop,
              const HttpRoutes::Reply& reply);

 private:
  class Process;

  std::shared_ptr<Process> running();

  Service& service_;
  std::vector<std::string> command_;
  std::mutex mutex_;
  std::shared_ptr<Process> process_;
  bool closed_ = false;
};

}  // namespace plait::server
