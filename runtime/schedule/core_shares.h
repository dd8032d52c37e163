#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

namespace plait::core {

using Clock = std::chrono::steady_clock;

/// What one model has, and has had, of the cores.
struct Share {
  int most_cores = 1;
  int cores = 0;
  /// In core-seconds, and fading.
  double usage = 0;
  Clock::time_point counted_at{};
  /// Since when it has wanted a core and had none; the clock's end if that is not so.
  Clock::time_point unserved_since = Clock::time_point::max();
};

/// A group's claim on cores: one for the thread that runs it, and more for its helpers.
struct Claim {
  enum class State : std::uint8_t { offered, waiting, running, away };

  Share* share = nullptr;
  int priority = 0;
  /// A group that is offered has yet to start, and one that is away wants no core.
  State state = State::away;
  /// When the state last changed.
  Clock::time_point since{};
  /// If not, it goes away when it loses its core.
  bool resumes = true;
  int helpers_wanted = 0;
  int helpers = 0;
  /// Until then it keeps its core, because its model was starving.
  Clock::time_point safe_until{};
};

/// Decides which groups have the cores: the more urgent ones, and among equals, each model its even
/// share. It has no thread and no clock of its own, and a claim that loses a core only learns so.
class CoreShares {
 public:
  int cores() const { return cores_; }
  void set_cores(int cores) { cores_ = cores; }
  int unused() const { return cores_ - used_; }
  std::span<Claim* const> claims() const { return claims_; }

  /// The claim is away, and stays where it is until it is removed.
  void add(Claim& claim) { claims_.push_back(&claim); }
  void remove(Claim& claim, Clock::time_point now);
  /// Any state but `running` gives up the claim's helpers too.
  void set_state(Claim& claim, Claim::State state, Clock::time_point now);
  void drop_helpers(Claim& claim, Clock::time_point now);

  /// Moves cores to the claims that have the better right. Where that is one of `offers`, it frees
  /// a core and returns the offer: `start` a claim for it, and call this again.
  Claim* rebalance(std::span<Claim* const> offers, Clock::time_point now);
  void start(Claim& claim, const Claim& offer, Clock::time_point now);

  /// Whether a group of that model could start now, with no other group waiting or giving way.
  bool has_room_for(const Share& share) const;

 private:
  bool is_starving(const Claim& claim, Clock::time_point now) const;
  bool goes_before(const Claim& a, const Claim& b, Clock::time_point now) const;
  bool displaces(const Claim& claim, const Claim& holder, Clock::time_point now) const;
  Claim* victim_for(const Claim& claim, Clock::time_point now) const;
  void grant(Claim& claim, Clock::time_point now);
  void change_cores(Share& share, int count, Clock::time_point now);

  std::vector<Claim*> claims_;
  int cores_ = 1;
  int used_ = 0;
  /// Before this, no starving model gets a core out of turn.
  Clock::time_point next_relief_{};
};

}  // namespace plait::core
