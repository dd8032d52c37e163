#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "runtime/server/options.h"
#include "runtime/server/protocol/body.h"

namespace plait::server {

/// Bounds the memory of all replies that their clients have not read yet. Any thread may use it,
/// and the bodies that it counts may outlive it.
class ReplyBudget {
 public:
  explicit ReplyBudget(const Options& options)
      : limit_(options.request_memory()), margin_(options.max_request_size) {}

  /// The same bytes, which count until their last piece is dropped. Throws if there is no room.
  Body admit(const Body& reply) const;
  /// The same for a part of a reply that has begun, which is never refused.
  Body count(const Body& part) const;
  /// Throws if there is no room now for a reply of this size.
  void check_room(std::size_t bytes) const { check_room(bytes, held()); }

  std::size_t held() const { return *held_; }

 private:
  class Charge;

  /// A reply that is larger than the limit can still be sent, while little else waits.
  std::size_t cost_of(std::size_t bytes) const;
  void check_room(std::size_t bytes, std::size_t others) const;

  const std::size_t limit_;
  const std::size_t margin_;
  const std::shared_ptr<std::atomic<std::size_t>> held_ =
      std::make_shared<std::atomic<std::size_t>>(0);
};

}  // namespace plait::server
