#include "graph/onnx/proto/wire.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/onnx_writer.h"

namespace plait::onnx::test {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;
using testing::StartsWith;

std::string fault_of_field(std::string_view bytes) {
  return fault_of([&] { take_field(bytes); });
}

std::string small_model() {
  const std::string branch = node("Neg", {"r"}, {"n"}) + output("n");
  return model(
      input("x", {"n", "1", "4", "4"}) + initializer("w", {2, 1, 1, 1}, field(9, raw({1, 2}))) +
      initializer("shape", {2}, field(7, std::int64_t{0}) + field(7, -1), 7) +
      initializer("yes", {}, field(5, 1), 9) +
      node("Conv", {"x", "w"}, {"c"}, integers_attribute("pads", {1, 0, 1, 0})) +
      node("MaxPool", {"c"}, {"p"}, integers_attribute("kernel_shape", {2, 2})) +
      node("Transpose", {"p"}, {"t"}, integers_attribute("perm", {0, 2, 3, 1})) +
      node("Reshape", {"t", "shape"}, {"r"}) +
      node("If", {"yes"}, {"i"},
           graph_attribute("then_branch", branch) + graph_attribute("else_branch", branch)) +
      node("Softmax", {"i"}, {"y"}, integer_attribute("axis", 1)) + output("y"));
}

TEST(Wire, ReadsEachEncoding) {
  std::string_view bytes =
      "\x08\x96\x01\x12\x02hi\x1d\0\0\xc0\x3f\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"sv;
  EXPECT_EQ(take_field(bytes)->integer(), 150);
  EXPECT_EQ(take_field(bytes)->bytes(), "hi");
  EXPECT_EQ(take_field(bytes)->real(), 1.5F);
  EXPECT_EQ(take_field(bytes)->integer(), -1);
  EXPECT_FALSE(take_field(bytes));
}

TEST(Wire, RefusesWhatIsNotAField) {
  EXPECT_THAT(fault_of_field("\x08\x96"), HasSubstr("ends within a number"));
  EXPECT_THAT(fault_of_field("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"),
              HasSubstr("over 64 bits"));
  EXPECT_THAT(fault_of_field("\x12\x05hi"), HasSubstr("should have 5 bytes, but only 2 follow"));
  EXPECT_THAT(fault_of_field("\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
              HasSubstr("only 0 follow"));
  EXPECT_THAT(fault_of_field("\x0b"), HasSubstr("unknown encoding 3"));
  EXPECT_THAT(fault_of_field("\0\0"sv), HasSubstr("the number 0"));
}

TEST(Wire, UnknownFieldsAreSkipped) {
  EXPECT_EQ(fault_of(small_model() + field(900, "from a later version") + field(901, 5)), "");
}

TEST(Wire, AModelCutAnywhereIsSaidToBe) {
  const std::string whole = small_model();
  for (std::size_t size = 1; size < whole.size(); ++size) {
    ASSERT_THAT(fault_of(whole.substr(0, size)),
                StartsWith("invalid_model: cannot load the model: the file is cut off"))
        << size;
  }
}

TEST(Wire, DamagedBytesGiveAValidGraphOrAFault) {
  const std::string whole = small_model();
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = whole;
    for (int i = 0; i <= trial % 3; ++i) {
      bytes[random() % bytes.size()] = static_cast<char>(trial % 2 == 0 ? random() : random() % 8);
    }
    const std::string fault = fault_of(bytes);
    ASSERT_THAT(fault, testing::Not(StartsWith("other"))) << trial;
    refused += fault.empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace plait::onnx::test
