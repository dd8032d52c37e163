#pragma once

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/http/status.hpp>
#include <charconv>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/server/transport/http_parser.h"
#include "runtime/server/transport/listener.h"

namespace plait::server {

namespace asio = boost::asio;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

/// One client's requests, one after another. All but the replies happens on the listener's thread.
/// A read is always under way, even while a reply is awaited, so a disconnect is noticed at once.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  /// What a listener's connections have in common.
  struct Shared {
    HttpRoutes& routes;
    const Options& options;
    std::function<void(HttpConnection&)> on_close;
    asio::ssl::context* tls = nullptr;
    /// Of the requests that are being read or served.
    std::size_t body_bytes = 0;
    bool draining = false;
  };

  HttpConnection(Socket socket, Shared& shared) : socket_(std::move(socket)), shared_(shared) {}

  void start() {
    await_request();
    if (shared_.tls == nullptr) return read();
    allow(shared_.options.client_timeout);
    tls_.emplace(socket_, *shared_.tls);
    tls_->async_handshake(asio::ssl::stream_base::server, [self = shared_from_this()](Code error) {
      error ? self->close() : self->read();
    });
  }

  /// Cancels its request, if it has one.
  void close() {
    if (std::exchange(state_, closed) == closed) return;
    Code ignored;
    socket_.close(ignored);
    hold_body(0);
    stop_.request_stop();
    shared_.on_close(*this);
  }

  /// Ends it if the client has stalled, or has nothing more to be drained.
  void check(Clock::time_point now) {
    if (shared_.draining && state_ == idle && unsent_.empty()) return close();
    if (state_ == serving || now < deadline_) return;
    if (state_ != receiving) return close();
    refuse(Failure(Status::too_slow, "the request came too slowly (see --client-timeout)"));
  }

  /// The connection with the least is closed first to make room: one with a reply on its way goes
  /// last, and otherwise the one that has gone longest without being served. Nothing while it is.
  std::optional<std::pair<bool, Clock::time_point>> claim_to_stay() const {
    if (state_ == serving) return std::nullopt;
    return std::pair(state_ == sending, since_);
  }

 private:
  using Code = boost::system::error_code;
  using Handler = std::function<void(Code, std::size_t)>;
  enum State : std::uint8_t { idle, receiving, serving, sending, lingering, closed };

  static constexpr std::size_t kSmallRead = 8 << 10;
  static constexpr std::size_t kLargeRead = 256 << 10;
  /// Each byte earns a client this much more time: it must keep up 16 kB/s.
  static constexpr std::chrono::microseconds kTimePerByte{62};

  void allow(Clock::duration time) { deadline_ = Clock::now() + time; }
  void note_progress(std::size_t bytes) {
    deadline_ =
        std::min<Clock::time_point>(deadline_ + static_cast<std::int64_t>(bytes) * kTimePerByte,
                                    Clock::now() + shared_.options.client_timeout);
  }

  void await_request() {
    state_ = idle;
    since_ = Clock::now();
    allow(kIdleFactor * shared_.options.client_timeout);
    parser_.emplace(shared_.options.max_request_size);
  }

  void read() {
    const bool has_next_requests = state_ >= serving && unread_.size() > HttpParser::kLargestHead;
    if (reading_ || state_ == closed || has_next_requests) return;
    reading_ = true;
    const std::size_t size = state_ == receiving && held_ >= kSmallRead ? kLargeRead : kSmallRead;
    if (buffer_.size() != size) buffer_ = std::vector<char>(size);
    Handler handler = [self = shared_from_this()](Code error, std::size_t count) {
      self->reading_ = false;
      error ? self->close() : self->receive({self->buffer_.data(), count});
    };
    if (tls_) return tls_->async_read_some(asio::buffer(buffer_), std::move(handler));
    socket_.async_read_some(asio::buffer(buffer_), std::move(handler));
  }

  void receive(std::string_view bytes) {
    if (state_ == receiving) note_progress(bytes.size());
    if (state_ < lingering && !refused_) {
      if (!unread_.empty()) bytes = unread_.append(bytes);
      try {
        parse(bytes);
      } catch (...) {
        refuse(current_failure());
      }
      unread_ = refused_ ? std::string() : std::string(bytes);
    }
    read();
  }

  void parse(std::string_view& bytes) {
    if (state_ == idle && !bytes.empty()) {
      state_ = receiving;
      allow(shared_.options.client_timeout);
    }
    while (state_ == receiving && !bytes.empty()) {
      const bool had_head = parser_->is_header_done();
      if (!parser_->take(bytes)) return;
      if (!had_head && parser_->is_header_done() && !parser_->is_done()) {
        shared_.routes.authorize(parser_->request, true);
        if (parser_->expects_continue) send(Body("HTTP/1.1 100 Continue\r\n\r\n"));
      }
      hold_body(parser_->request.body.size());
      const std::size_t in_and_out = shared_.body_bytes + shared_.routes.unread_bytes();
      if (held_ > kLargeRead && in_and_out > shared_.options.request_memory()) {
        fail(Status::queue_full, "the server has no room for more large requests now");
      }
      if (parser_->is_done()) serve();
    }
  }

  void hold_body(std::size_t bytes) { shared_.body_bytes += bytes - std::exchange(held_, bytes); }

  void serve() {
    state_ = serving;
    stop_ = {};
    head_only_ = parser_->request.method == "HEAD";
    keep_alive_ = parser_->keep_alive();
    const auto reply = [self = shared_from_this(),
                        loop = socket_.get_executor()](HttpResponse response) {
      asio::post(loop, [self, response = std::move(response)] { self->respond(response); });
    };
    shared_.routes.handle(std::move(parser_->request), stop_.get_token(), reply);
  }

  /// The rest of the request may still be on its way, so the connection ends with this reply.
  void refuse(const Failure& failure) {
    refused_ = true;
    keep_alive_ = head_only_ = false;
    const HttpResponse response = shared_.routes.refuse(failure, parser_->request);
    parser_.reset();
    respond(response);
  }

  void respond(const HttpResponse& response) {
    if (state_ == closed) return;
    namespace http = boost::beast::http;
    const bool continues = std::exchange(in_parts_, response.more);
    const bool is_whole = !continues && !response.more;
    const bool chunked = !is_whole && parser_->takes_chunks;
    if (!response.more) state_ = sending;
    hold_body(0);
    allow(shared_.options.client_timeout);
    keep_alive_ &= !shared_.draining && (is_whole || chunked);
    if (continues) return send(chunked ? chunk_of(response) : response.body);
    std::string framing = chunked ? "\r\nTransfer-Encoding: chunked" : "";
    if (is_whole) framing = base::str("\r\nContent-Length: ", response.body.size());
    const std::string_view reason = http::obsolete_reason(http::int_to_status(response.status));
    Body message(base::str("HTTP/1.1 ", response.status, " ", reason,
                           "\r\nContent-Type: ", response.content_type, framing, "\r\nConnection: ",
                           keep_alive_ ? "keep-alive" : "close", "\r\n", response.headers, "\r\n"));
    if (!head_only_) message.add(chunked ? chunk_of(response) : response.body);
    send(message);
  }

  static Body chunk_of(const HttpResponse& part) {
    std::array<char, 17> size{};
    std::to_chars(size.data(), &size.back(), part.body.size(), 16);
    Body chunk(std::string(size.data()) + "\r\n");
    chunk.add(part.body);
    chunk.add(Body(part.more ? "\r\n" : "\r\n0\r\n\r\n"));
    return chunk;
  }

  void send(const Body& bytes) {
    const bool is_writing = !unsent_.empty();
    unsent_.insert(unsent_.end(), bytes.pieces().begin(), bytes.pieces().end());
    if (!is_writing) write();
  }

  void write() {
    std::array<asio::const_buffer, 16> parts;
    for (std::size_t i = 0; i < std::min(parts.size(), unsent_.size()); ++i) {
      parts[i] = asio::buffer(unsent_[i].bytes);
    }
    Handler handler = [self = shared_from_this()](Code error, std::size_t count) {
      if (error) self->close();
      self->note_written(count);
    };
    if (tls_) return tls_->async_write_some(parts, std::move(handler));
    socket_.async_write_some(parts, std::move(handler));
  }

  void note_written(std::size_t count) {
    if (state_ == closed) return unsent_.clear();
    drop_front(unsent_, count);
    note_progress(count);
    if (!unsent_.empty()) return write();
    if (state_ != sending) return;
    if (keep_alive_) {
      await_request();
      return receive({});
    }
    // Closing with bytes unread would reset the connection, and could take the reply with it.
    state_ = lingering;
    unread_.clear();
    allow(refused_ ? shared_.options.client_timeout : std::chrono::seconds(1));
    Code ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    read();
  }

  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  Shared& shared_;
  State state_ = idle;
  Clock::time_point since_;
  Clock::time_point deadline_;

  std::vector<char> buffer_;
  bool reading_ = false;
  std::string unread_;
  std::optional<HttpParser> parser_;
  std::size_t held_ = 0;
  std::stop_source stop_{std::nostopstate};

  bool head_only_ = false;
  bool keep_alive_ = true;
  bool refused_ = false;
  bool in_parts_ = false;
  std::deque<Body::Piece> unsent_;
};

}  // namespace plait::server
