#include <gtest/gtest.h>

#include <sstream>

#include "runtime/conform/conform.h"

namespace plait::conform {
namespace {

TEST(Cpu, TakesEveryCaseAndGetsItRight) {
  std::ostringstream report;
  const Counts counts = run({.device = "cpu"}, report);
  EXPECT_EQ(counts.failed, 0) << report.str();
  EXPECT_EQ(counts.declined, 0) << report.str();
}

}  // namespace
}  // namespace plait::conform
