#include <gtest/gtest.h>

#include <sstream>

#include "runtime/cli/latency_histogram.h"
#include "runtime/cli/progress_bar.h"
#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

TEST(LatencyHistogram, PercentilesAreWithinATenthOfAPercent) {
  LatencyHistogram histogram;
  for (int i = 1; i <= 200; ++i) histogram.add(i * 1e-3);
  EXPECT_EQ(histogram.count(), 200);
  for (const auto& [percent, seconds] : {std::pair{0, 0.001}, {50, 0.1}, {99, 0.198}, {100, 0.2}}) {
    EXPECT_NEAR(histogram.percentile(percent) / seconds, 1, 0.001) << percent;
  }
}

TEST(LatencyHistogram, KeepsDurationsOutsideItsRange) {
  LatencyHistogram histogram;
  histogram.add(0);
  histogram.add(1e9);
  EXPECT_LE(histogram.percentile(0), 1e-9);
  EXPECT_GE(histogram.percentile(100), 3600);
}

TEST(Text, QuantitiesHaveThreeDigitsAndAUnit) {
  EXPECT_EQ(duration_text(0.00085), "850 us");
  EXPECT_EQ(duration_text(0.001234), "1.23 ms");
  EXPECT_EQ(number_text(12345.6), "12346");
  EXPECT_EQ(percent_text(0.0004), "0.0%");
  EXPECT_EQ(number_text(0), "0");
  EXPECT_EQ(size_text(90'387'606), "90.4 MB");
}

std::string shown_downloads(int columns) {
  std::ostringstream out;
  {
    ProgressBar bar(out, columns);
    for (const int done : {1000, 1001, 2000}) bar.update("model.onnx", done, 2000);
    bar.update("weights", 5, 0);
  }
  return out.str();
}

TEST(ProgressBar, WritesOneLineAFileToALog) {
  EXPECT_EQ(shown_downloads(0), "downloading model.onnx (2.00 kB)\ndownloading weights\n");
}

TEST(ProgressBar, RedrawsWithinTheTerminalWhenSomethingHasChanged) {
  EXPECT_EQ(shown_downloads(55),
            "\r[############............] 50% of 2.00 kB  model.onnx\x1b[K"
            "\r[########################] 100% of 2.00 kB  model.onnx\x1b[K\n"
            "\r5 B  weights\x1b[K\n");
  EXPECT_EQ(shown_downloads(5), "\r[###\x1b[K\n\r5 B \x1b[K\n");
}

}  // namespace
}  // namespace plait::cli
