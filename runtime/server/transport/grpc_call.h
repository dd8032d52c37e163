#pragma once

#include <grpcpp/generic/callback_generic_service.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/server/grpc_methods.h"

namespace plait::server {

/// A stream is not read while so many of its requests have no reply on the wire.
inline constexpr std::size_t kMostUnanswered = 256;
/// The same until its first result shows how large its replies are.
inline constexpr std::size_t kMostUnansweredAtFirst = 8;

inline grpc::ByteBuffer buffer_of(const Body& body) {
  using Owner = std::shared_ptr<const void>;
  constexpr std::size_t kWorthSharing = 4096;
  std::vector<grpc::Slice> slices;
  for (const auto& [bytes, owner] : body.pieces()) {
    // A larger reply counts against the budget for as long as gRPC holds its pieces.
    if (body.size() < kWorthSharing) {
      slices.emplace_back(bytes.data(), bytes.size());
      continue;
    }
    const auto release = [](void* held) {
      std::default_delete<Owner>()(static_cast<Owner*>(held));
    };
    slices.emplace_back(const_cast<char*>(bytes.data()), bytes.size(), release,
                        std::make_unique<Owner>(owner).release());
  }
  return {slices.data(), slices.size()};
}

/// One call. Its replies go out in the order of its requests.
class GrpcCall final : public grpc::ServerGenericBidiReactor,
                       public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(Service& service, grpc::GenericCallbackServerContext& context,
           std::function<void(GrpcCall&)> on_done)
      : service_(service),
        method_(context.method()),
        is_stream_(is_grpc_stream(method_)),
        on_done_(std::move(on_done)),
        context_(&context) {}

  void start() {
    const auto header = context_->client_metadata().find("authorization");
    std::string_view authorization;
    if (header != context_->client_metadata().end())
      authorization = {header->second.data(), header->second.size()};
    const std::lock_guard lock(mutex_);
    try {
      authorize_grpc(service_, method_, authorization);
    } catch (const Failure& failure) {
      service_.count_refusal(failure);
      return finish(failure);
    }
    advance();
  }

  /// A stream takes no more requests, and ends once it has answered the others.
  void drain() {
    const std::lock_guard lock(mutex_);
    if (!is_stream_) return;
    draining_ = true;
    advance();
  }

  /// Ends it if its client has owed it the request, or the reading of a reply, since `limit`.
  void check(Clock::time_point limit) {
    std::unique_lock lock(mutex_);
    const bool stalled = (writing_ || (reading_ && replies_.empty())) && waiting_since_ < limit;
    lock.unlock();
    const std::lock_guard context_lock(context_mutex_);
    if (stalled && context_ != nullptr) context_->TryCancel();
  }

 private:
  using Slot = std::shared_ptr<std::optional<GrpcResponse>>;

  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    grpc::Slice message;
    ok = ok && !finished_ && request_.DumpToSingleSlice(&message).ok();
    request_.Clear();
    reading_ = false;
    wants_more_ = ok && is_stream_;
    if (!ok) return advance();
    const Slot slot = replies_.emplace_back(std::make_shared<Slot::element_type>());
    const auto self = shared_from_this();
    lock.unlock();
    handle_grpc(service_, method_, {reinterpret_cast<const char*>(message.begin()), message.size()},
                stop_.get_token(), [self, slot](GrpcResponse response) {
                  const std::lock_guard reply_lock(self->mutex_);
                  self->unsent_bytes_ += response.message.size();
                  self->largest_reply_ = std::max(self->largest_reply_, response.message.size());
                  *slot = std::move(response);
                  self->advance();
                });
    lock.lock();
    advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    response_.Clear();
    ok ? advance() : finish(Failure(Status::cancelled, "the client has gone"));
  }

  void OnCancel() override { stop_.request_stop(); }

  void OnDone() override {
    const auto self = shared_from_this();
    std::unique_lock lock(context_mutex_);
    context_ = nullptr;
    lock.unlock();
    stop_.request_stop();
    on_done_(*this);
  }

  /// How many requests may be without a reply on the wire: as many as could fill a quarter of the
  /// budget. So a client that sends faster than it reads is made to wait, and not refused.
  std::size_t window() const {
    if (largest_reply_ == 0) return kMostUnansweredAtFirst;
    const std::size_t share = service_.options().request_memory() / 4;
    return std::clamp<std::size_t>(share / largest_reply_, 1, kMostUnanswered);
  }

  /// Starts whatever can be. Hold the lock.
  void advance() {
    if (finished_) return;
    if (!writing_ && !replies_.empty()) write_next();
    if (finished_) return;
    const bool has_room =
        replies_.size() < window() && unsent_bytes_ < service_.options().max_request_size;
    if (wants_more_ && !reading_ && !draining_ && has_room) {
      reading_ = true;
      StartRead(&request_);
    }
    if (writing_ || !replies_.empty()) return;
    if (draining_) return finish(Failure(Status::unavailable, "the server is shutting down"));
    if (wants_more_) return;
    if (!is_stream_) return finish(Failure(Status::invalid, "the call has no request"));
    finished_ = true;
    Finish(grpc::Status::OK);
  }

  void write_next() {
    if (!*replies_.front()) return;
    const GrpcResponse reply = std::move(**replies_.front());
    replies_.pop_front();
    unsent_bytes_ -= reply.message.size();
    if (reply.failure) return finish(*reply.failure);
    response_ = buffer_of(reply.message);
    writing_ = true;
    waiting_since_ = Clock::now();
    if (is_stream_) return StartWrite(&response_);
    finished_ = true;
    StartWriteAndFinish(&response_, {}, grpc::Status::OK);
  }

  void finish(const Failure& failure) {
    if (std::exchange(finished_, true)) return;
    // A request that is stuck keeps the call, but need not keep the replies behind it.
    replies_.clear();
    Finish({static_cast<grpc::StatusCode>(codes_of(failure.status()).grpc), failure.what()});
  }

  Service& service_;
  const std::string method_;
  const bool is_stream_;
  const std::function<void(GrpcCall&)> on_done_;
  std::stop_source stop_;
  // A lock of its own, since cancelling can lead to a reply.
  std::mutex context_mutex_;
  grpc::GenericCallbackServerContext* context_;

  std::mutex mutex_;
  Clock::time_point waiting_since_ = Clock::now();
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  std::deque<Slot> replies_;
  std::size_t unsent_bytes_ = 0;
  std::size_t largest_reply_ = 0;
  bool wants_more_ = true;
  bool reading_ = false;
  bool writing_ = false;
  bool draining_ = false;
  bool finished_ = false;
};

}  // namespace plait::server
