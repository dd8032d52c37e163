#include "runtime/schedule/core_shares.h"

#include <gmock/gmock.h>

#include <deque>

namespace plait::core {
namespace {

using namespace std::chrono_literals;
using State = Claim::State;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;

/// Endless groups, on a clock of its own.
class Shares : public testing::Test {
 protected:
  Share& model(int most_cores) { return models_.emplace_back(Share{.most_cores = most_cores}); }

  Claim& start(Share& share, int priority = 0, int helpers = 0) {
    Claim& claim = claims_.emplace_back(
        Claim{.share = &share, .priority = priority, .helpers_wanted = helpers});
    cores_.add(claim);
    cores_.set_state(claim, State::waiting, now_);
    cores_.rebalance({}, now_);
    return claim;
  }

  /// By model: how many cores it has on average over a minute.
  std::vector<double> averages() {
    constexpr int kTicks = 6000;
    std::vector<double> cores(models_.size());
    for (int tick = 0; tick < kTicks; ++tick) {
      cores_.rebalance({}, now_ += 10ms);
      EXPECT_GE(cores_.unused(), 0);
      for (std::size_t i = 0; i < cores.size(); ++i) cores[i] += 1.0 * models_[i].cores / kTicks;
    }
    return cores;
  }

  CoreShares cores_;
  Clock::time_point now_ = Clock::time_point(1h);
  std::deque<Share> models_;
  std::deque<Claim> claims_;
};

TEST_F(Shares, ALoneGroupGetsEveryCoreUpToItsModelsThreads) {
  cores_.set_cores(8);
  EXPECT_EQ(start(model(6), 0, 7).helpers, 5);
  EXPECT_EQ(cores_.unused(), 2);
}

TEST_F(Shares, GroupsOfOneModelDivideItsCores) {
  cores_.set_cores(8);
  Share& share = model(8);
  const Claim& first = start(share, 0, 7);
  const Claim& second = start(share, 0, 7);
  EXPECT_EQ(first.helpers, 3);
  EXPECT_EQ(second.helpers, 3);
}

TEST_F(Shares, ModelsGetEqualSharesWhetherTheyHaveGroupsOrHelpers) {
  cores_.set_cores(8);
  start(model(8), 0, 7);
  Share& many = model(8);
  for (int i = 0; i < 8; ++i) start(many);
  start(model(8), 0, 7);
  EXPECT_THAT(averages(), Each(DoubleNear(8.0 / 3, 0.03)));
}

TEST_F(Shares, MoreModelsThanCoresTakeTurns) {
  cores_.set_cores(2);
  for (int i = 0; i < 7; ++i) start(model(2), 0, 1);
  EXPECT_THAT(averages(), Each(DoubleNear(2.0 / 7, 0.02)));
}

TEST_F(Shares, WhatOneModelCannotUseGoesToTheOthers) {
  cores_.set_cores(8);
  start(model(1));
  start(model(8), 0, 7);
  EXPECT_THAT(averages(), ElementsAre(DoubleNear(1, 1e-6), DoubleNear(7, 1e-6)));
}

TEST_F(Shares, AnUrgentGroupTakesTheCoresAtOnceButEveryModelKeepsSome) {
  cores_.set_cores(2);
  const Claim& low = start(model(2), 0, 1);
  start(model(2), -5, 1);
  const Claim& urgent = start(model(2), 1, 1);
  EXPECT_EQ(low.state, State::waiting);
  EXPECT_EQ(urgent.helpers, 1);
  // A sixteenth of the cores.
  EXPECT_THAT(averages(), ElementsAre(DoubleNear(0.0625, 0.01), DoubleNear(0.0625, 0.01),
                                      DoubleNear(1.875, 0.02)));
}

}  // namespace
}  // namespace plait::core
