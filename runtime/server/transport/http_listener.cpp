// With its two headers, the only file that includes Beast and Asio's sockets.
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <condition_variable>
#include <map>
#include <thread>

#include "runtime/server/log.h"
#include "runtime/server/protocol/text.h"
#include "runtime/server/transport/http_connection.h"

namespace plait::server {
namespace {

using namespace std::chrono_literals;
using Code = boost::system::error_code;

/// One thread, which only moves bytes and decodes small requests.
class HttpListener final : public Listener {
 public:
  HttpListener(Service& service, const ListenerSettings& settings)
      : shared_{routes_, service.options(), [this](HttpConnection& closed) { forget(closed); }},
        most_connections_(settings.most_connections),
        routes_(service) {
    if (!settings.certificate.empty()) set_up_tls(settings);
    listen(service.options().host, service.options().http_port);
    accept();
    tick();
    thread_ = std::thread([this] { run(); });
  }

  ~HttpListener() override {
    loop_.stop();
    thread_.join();
  }

  int port() const override { return port_; }

  void begin_drain() override {
    asio::post(loop_, [this] {
      Code ignored;
      acceptor_.close(ignored);
      // Requests that are on their way over idle connections get a moment to arrive.
      pause_.expires_after(50ms);
      pause_.async_wait([this](Code) {
        shared_.draining = true;
        check_connections();
      });
    });
  }

  bool wait_until_drained(Clock::time_point deadline) override {
    std::unique_lock lock(mutex_);
    return on_drained_.wait_until(lock, deadline, [this] { return drained_; });
  }

 private:
  void set_up_tls(const ListenerSettings& settings) {
    shared_.tls = &tls_.emplace(asio::ssl::context::tls_server);
    SSL_CTX_set_min_proto_version(tls_->native_handle(), TLS1_2_VERSION);
    // Without this, OpenSSL would ask the terminal for an encrypted key's password.
    SSL_CTX_set_default_passwd_cb(tls_->native_handle(), [](char*, int, int, void*) { return 0; });
    Code error;
    tls_->use_certificate_chain(asio::buffer(settings.certificate), error);
    if (error) fail(Status::invalid, "--tls-cert is not a certificate in PEM: ", error.message());
    tls_->use_private_key(asio::buffer(settings.key), asio::ssl::context::pem, error);
    if (error || SSL_CTX_check_private_key(tls_->native_handle()) != 1) {
      fail(Status::invalid, "--tls-key is not the certificate's key, unencrypted and in PEM");
    }
  }

  void listen(const std::string& host, int port) {
    Code error;
    const asio::ip::tcp::endpoint address(asio::ip::make_address(host, error), port);
    if (error) fail(Status::invalid, "--host: ", quote(host), " is not an IP address");
    acceptor_.open(address.protocol(), error);
    if (!error) acceptor_.set_option(asio::socket_base::reuse_address(true), error);
    if (!error) acceptor_.bind(address, error);
    if (!error) acceptor_.listen(asio::socket_base::max_listen_connections, error);
    if (error) {
      fail(Status::unavailable, "cannot listen for HTTP on ", address_text(host, port), ": ",
           error.message(), " (see --http-port)");
    }
    port_ = acceptor_.local_endpoint().port();
  }

  void run() {
    while (!loop_.stopped()) {
      try {
        loop_.run();
      } catch (const std::exception& error) {
        log("error", "http_failed", {{"error", error.what()}});
      }
    }
  }

  void accept() {
    acceptor_.async_accept([this](Code error, Socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) {
        // Most likely the process has no descriptor left.
        make_room();
        pause_.expires_after(10ms);
        return pause_.async_wait([this](Code cancelled) {
          if (!cancelled) accept();
        });
      }
      accept();
      if (connections_.size() >= most_connections_ && !make_room()) return;
      socket.set_option(asio::ip::tcp::no_delay(true), error);
      const auto connection = std::make_shared<HttpConnection>(std::move(socket), shared_);
      connections_[connection.get()] = connection;
      connection->start();
    });
  }

  /// Closes the connection that has gone longest without being served, so that those which say
  /// little or nothing cannot keep others out.
  bool make_room() {
    std::shared_ptr<HttpConnection> oldest;
    for (const auto& [key, connection] : connections_) {
      const auto claim = connection->claim_to_stay();
      if (claim && (!oldest || claim < oldest->claim_to_stay())) oldest = connection;
    }
    if (oldest) oldest->close();
    return oldest != nullptr;
  }

  void tick() {
    ticker_.expires_after(250ms);
    ticker_.async_wait([this](Code) {
      tick();
      check_connections();
    });
  }

  void check_connections() {
    const Clock::time_point now = Clock::now();
    for (auto next = connections_.begin(); next != connections_.end();) {
      const std::shared_ptr<HttpConnection> connection = (next++)->second;
      connection->check(now);
    }
    note_if_drained();
  }

  void forget(HttpConnection& connection) {
    connections_.erase(&connection);
    note_if_drained();
  }

  void note_if_drained() {
    if (!shared_.draining || !connections_.empty()) return;
    const std::lock_guard lock(mutex_);
    drained_ = true;
    on_drained_.notify_all();
  }

  asio::io_context loop_{1};
  asio::basic_socket_acceptor<asio::ip::tcp, asio::io_context::executor_type> acceptor_{loop_};
  asio::steady_timer ticker_{loop_};
  asio::steady_timer pause_{loop_};
  std::optional<asio::ssl::context> tls_;
  HttpConnection::Shared shared_;
  const std::size_t most_connections_;
  std::map<HttpConnection*, std::shared_ptr<HttpConnection>> connections_;
  int port_ = 0;
  // After the loop, to which its thread posts.
  HttpRoutes routes_;

  std::mutex mutex_;
  std::condition_variable on_drained_;
  bool drained_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Listener> listen_http(Service& service, const ListenerSettings& settings) {
  return std::make_unique<HttpListener>(service, settings);
}

}  // namespace plait::server
