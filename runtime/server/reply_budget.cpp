#include "runtime/server/reply_budget.h"

#include <algorithm>
#include <utility>

namespace plait::server {
namespace {

/// Errors and health checks, which cost less than the call that carries them, need no room.
constexpr std::size_t kTinyReply = 4 << 10;
/// Replies this small have a margin of their own, so large ones cannot keep them out.
constexpr std::size_t kSmallReply = 256 << 10;

}  // namespace

class ReplyBudget::Charge {
 public:
  Charge(const ReplyBudget& budget, Body body)
      : held_(budget.held_),
        body_(std::move(body)),
        cost_(budget.cost_of(body_.size())),
        others_(held_->fetch_add(cost_)) {}
  ~Charge() { *held_ -= cost_; }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  /// What was held before it.
  std::size_t others() const { return others_; }

  static Body body_of(const std::shared_ptr<const Charge>& charge) {
    Body body;
    for (const Body::Piece& piece : charge->body_.pieces()) body.add({piece.bytes, charge});
    return body;
  }

 private:
  const std::shared_ptr<std::atomic<std::size_t>> held_;
  const Body body_;
  const std::size_t cost_;
  const std::size_t others_;
};

std::size_t ReplyBudget::cost_of(std::size_t bytes) const {
  return std::min(bytes, limit_ - margin_);
}

void ReplyBudget::check_room(std::size_t bytes, std::size_t others) const {
  if (bytes <= kTinyReply) return;
  if (others + cost_of(bytes) <= limit_ + (bytes <= kSmallReply ? margin_ : 0)) return;
  fail(Status::queue_full, "the server has no room for a reply of ", bytes,
       " bytes: clients have yet to read ", others, " (see --max-request-size)");
}

Body ReplyBudget::admit(const Body& reply) const {
  if (reply.size() <= kTinyReply) return reply;
  const auto charge = std::make_shared<const Charge>(*this, reply);
  check_room(reply.size(), charge->others());
  return Charge::body_of(charge);
}

Body ReplyBudget::count(const Body& part) const {
  return Charge::body_of(std::make_shared<const Charge>(*this, part));
}

}  // namespace plait::server
