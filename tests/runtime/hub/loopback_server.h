#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace plait::hub {

struct HttpRequest {
  std::string method;
  std::string path;
  std::string authorization;
  std::string range;
};

struct HttpResponse {
  int status = 200;
  /// Content-Length is the body's size unless it is given here.
  std::map<std::string, std::string> headers;
  std::string body;
};

/// An HTTP server on a free port of 127.0.0.1 that answers one request at a time.
class LoopbackServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  explicit LoopbackServer(Handler handler);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  const std::string& url() const { return url_; }

  /// The requests since the last call.
  std::vector<HttpRequest> take_requests();

 private:
  void answer(int connection);

  Handler handler_;
  int socket_;
  std::string url_;
  std::mutex mutex_;
  std::vector<HttpRequest> requests_;
  std::thread thread_;
};

}  // namespace plait::hub
