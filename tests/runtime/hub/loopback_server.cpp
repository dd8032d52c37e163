#include "tests/runtime/hub/loopback_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>
#include <system_error>
#include <utility>

namespace plait::hub {
namespace {

HttpRequest read_request(int connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n") && ::read(connection, &c, 1) == 1;) text += c;

  HttpRequest request;
  std::istringstream lines(text);
  lines >> request.method >> request.path;
  constexpr std::string_view kAuthorization = "Authorization: ";
  for (std::string line; std::getline(lines >> std::ws, line, '\r');) {
    if (line.starts_with(kAuthorization))
      request.authorization = line.substr(kAuthorization.size());
    if (line.starts_with("Range: ")) request.range = line.substr(line.find('=') + 1);
  }
  return request;
}

}  // namespace

LoopbackServer::LoopbackServer(Handler handler)
    : handler_(std::move(handler)), socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (::bind(socket_, generic, size) != 0 || ::listen(socket_, 16) != 0 ||
      ::getsockname(socket_, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot listen");
  }
  url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = ::accept(socket_, nullptr, nullptr)) >= 0;) {
      answer(connection);
      ::close(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  ::shutdown(socket_, SHUT_RDWR);
  thread_.join();
  ::close(socket_);
}

std::vector<HttpRequest> LoopbackServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void LoopbackServer::answer(int connection) {
  const HttpRequest request = read_request(connection);
  HttpResponse response;
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    response = handler_(request);
  }
  response.headers.emplace("Content-Length", std::to_string(response.body.size()));

  std::ostringstream out;
  out << "HTTP/1.1 " << response.status << " Status\r\nConnection: close\r\n";
  for (const auto& [name, value] : response.headers) out << name << ": " << value << "\r\n";
  out << "\r\n" << (request.method == "HEAD" ? "" : response.body);
  const std::string bytes = out.str();
  ::send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

}  // namespace plait::hub
