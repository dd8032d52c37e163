#include "runtime/schedule/core_shares.h"

#include <algorithm>
#include <tuple>

namespace plait::core {
namespace {

using namespace std::chrono_literals;
using State = Claim::State;

/// Models take turns at a core once their usage is this far apart, in seconds.
constexpr double kQuantum = 0.02;
/// The seconds in which usage fades.
constexpr double kMemory = 1;
/// Groups of one model take turns only if they are this long, since each keeps its activations.
constexpr auto kLongGroup = 100ms;

/// A model that has had no core for this long gets one for a while, whatever its priority. Together
/// such turns take at most one part in `kReliefShare` of the cores.
constexpr auto kStarving = 100ms;
constexpr auto kRelief = 10ms;
constexpr int kReliefShare = 16;

void count_usage(Share& share, Clock::time_point now) {
  const double seconds = std::chrono::duration<double>(now - share.counted_at).count();
  if (seconds <= 0) return;
  share.usage = (share.usage + seconds * share.cores) / (1 + seconds / kMemory);
  share.counted_at = now;
}

bool wants_a_core(const Claim& claim) {
  return claim.state == State::running ? claim.helpers < claim.helpers_wanted
                                       : claim.state != State::away;
}

}  // namespace

void CoreShares::change_cores(Share& share, int count, Clock::time_point now) {
  if (count == 0) return;
  count_usage(share, now);
  share.cores += count;
  share.unserved_since = Clock::time_point::max();
  used_ += count;
}

void CoreShares::drop_helpers(Claim& claim, Clock::time_point now) {
  change_cores(*claim.share, -claim.helpers, now);
  claim.helpers = 0;
  claim.helpers_wanted = 0;
}

void CoreShares::set_state(Claim& claim, State state, Clock::time_point now) {
  if (claim.state == state) return;
  if (claim.state == State::running) change_cores(*claim.share, -1 - claim.helpers, now);
  if (state == State::running) change_cores(*claim.share, 1, now);
  claim.helpers = 0;
  claim.state = state;
  claim.since = now;
}

void CoreShares::remove(Claim& claim, Clock::time_point now) {
  set_state(claim, State::away, now);
  std::erase(claims_, &claim);
}

bool CoreShares::has_room_for(const Share& share) const {
  return unused() > 0 && share.cores < share.most_cores &&
         std::ranges::count(claims_, State::waiting, &Claim::state) == 0;
}

bool CoreShares::is_starving(const Claim& claim, Clock::time_point now) const {
  return now >= next_relief_ && claim.share->unserved_since <= now - kStarving;
}

bool CoreShares::goes_before(const Claim& a, const Claim& b, Clock::time_point now) const {
  const auto rank = [&](const Claim& claim) {
    const bool starves = is_starving(claim, now);
    // Groups that have started go on first, and side by side they do more than one with helpers.
    const int kind = claim.state == State::waiting ? 0 : claim.state == State::offered ? 1 : 2;
    return std::tuple(starves ? claim.share->unserved_since : Clock::time_point::max(),
                      -std::int64_t{claim.priority}, claim.share->cores, claim.share->usage, kind,
                      claim.helpers, claim.since);
  };
  return rank(a) < rank(b);
}

bool CoreShares::displaces(const Claim& claim, const Claim& holder, Clock::time_point now) const {
  if (holder.helpers == 0 && now < holder.safe_until) return false;
  if (is_starving(claim, now)) return true;
  if (claim.priority != holder.priority) return claim.priority > holder.priority;
  const Share& own = *claim.share;
  const Share& other = *holder.share;
  if (&own != &other) {
    return other.cores > own.cores + 1 ||
           (other.cores > own.cores && other.usage > own.usage + kQuantum);
  }
  if (claim.state == State::running) return holder.helpers > claim.helpers + 1;
  return holder.helpers > 0 || now - std::max(holder.since, claim.since) >= kLongGroup;
}

Claim* CoreShares::victim_for(const Claim& claim, Clock::time_point now) const {
  const auto rank = [](const Claim& holder) {
    return std::tuple(holder.priority, -holder.share->cores, -holder.helpers, -holder.share->usage,
                      holder.since);
  };
  const bool is_capped = claim.share->cores >= claim.share->most_cores;
  Claim* victim = nullptr;
  for (Claim* holder : claims_) {
    if (holder->state != State::running || (is_capped && holder->share != claim.share)) continue;
    if (displaces(claim, *holder, now) && (victim == nullptr || rank(*holder) < rank(*victim)))
      victim = holder;
  }
  return victim;
}

void CoreShares::grant(Claim& claim, Clock::time_point now) {
  if (claim.state != State::running) return set_state(claim, State::running, now);
  ++claim.helpers;
  change_cores(*claim.share, 1, now);
}

void CoreShares::start(Claim& claim, const Claim& offer, Clock::time_point now) {
  claim.safe_until = offer.safe_until;
  grant(claim, now);
}

Claim* CoreShares::rebalance(std::span<Claim* const> offers, Clock::time_point now) {
  const auto for_each = [&](const auto& visit) {
    for (Claim* claim : claims_) visit(*claim);
    for (Claim* offer : offers) visit(*offer);
  };
  // Each move makes the shares fairer, so this bound is only a guard.
  for (int moves = 2 * cores_; moves >= 0; --moves) {
    for_each([&](const Claim& claim) {
      Share& share = *claim.share;
      count_usage(share, now);
      if (share.cores == 0 && wants_a_core(claim))
        share.unserved_since = std::min(share.unserved_since, now);
    });
    Claim* best = nullptr;
    Claim* victim = nullptr;
    for_each([&](Claim& claim) {
      if (!wants_a_core(claim) || (best != nullptr && !goes_before(claim, *best, now))) return;
      const bool is_free = unused() > 0 && claim.share->cores < claim.share->most_cores;
      Claim* holder = is_free ? nullptr : victim_for(claim, now);
      if (!is_free && holder == nullptr) return;
      best = &claim;
      victim = holder;
    });
    if (best == nullptr) break;
    if (is_starving(*best, now)) {
      best->safe_until = now + kRelief;
      next_relief_ = now + Clock::duration(kRelief) * kReliefShare / cores_;
    }
    if (victim != nullptr && victim->helpers > 0) {
      --victim->helpers;
      change_cores(*victim->share, -1, now);
    } else if (victim != nullptr) {
      set_state(*victim, victim->resumes ? State::waiting : State::away, now);
    }
    if (best->state == State::offered) return best;
    grant(*best, now);
  }
  return nullptr;
}

}  // namespace plait::core
