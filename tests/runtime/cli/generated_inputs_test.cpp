#include "runtime/cli/generated_inputs.h"

#include <gmock/gmock.h>

#include <set>

#include "plait/error.h"

namespace plait::cli {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<TensorInfo> text_model() {
  const std::vector<Dimension> tokens{{.name = "batch"}, {.name = "length"}};
  return {{"input_ids", DataType::i64, tokens},
          {"attention_mask", DataType::i64, tokens},
          {"token_type_ids", DataType::i64, tokens},
          {"position_ids", DataType::i32, tokens},
          {"features", DataType::f32, {{.name = "length"}, {.size = 4}}}};
}

InputGenerator generator(const std::vector<std::string>& shapes) {
  std::vector<ShapeRange> ranges;
  for (const std::string& shape : shapes) ranges.push_back(parse_shape_range(shape).value());
  return {text_model(), ranges};
}

std::string refusal(const std::vector<std::string>& shapes) {
  try {
    generator(shapes);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(ShapeRange, ReadsSizesAndRanges) {
  const ShapeRange range = parse_shape_range("x=y=0x4..256").value();
  EXPECT_EQ(range.input, "x=y");
  EXPECT_THAT(range.axes, ElementsAre(SizeRange{0, 0}, SizeRange{4, 256}));
  EXPECT_EQ(range_text(range), "x=y=0x4..256");
}

TEST(ShapeRange, RefusesAnythingElse) {
  for (const char* text : {"", "x", "1x2", "=1", "x=", "x=1x", "x=x1", "x=1,2", "x=-1", "x=4..",
                           "x=..4", "x=5..4", "x=1..2..3", "x=99999999999999999999"}) {
    EXPECT_FALSE(parse_shape_range(text)) << text;
  }
}

TEST(InputGenerator, InputsWithoutAShapeFollowTheSharedSymbols) {
  InputGenerator inputs = generator({"input_ids=2x3..9", "features=5..20x4"});
  EXPECT_FALSE(inputs.has_one_shape());
  std::set<std::int64_t> lengths;
  for (int i = 0; i < 200; ++i) {
    const Tensors request = inputs.next();
    const std::int64_t length = request["input_ids"].shape()[1];
    EXPECT_THAT(request["attention_mask"].shape(), ElementsAre(2, length));
    EXPECT_THAT(request["features"].shape(), ElementsAre(length, 4));
    lengths.insert(length);
  }
  EXPECT_THAT(lengths, ElementsAre(5, 6, 7, 8, 9));
}

TEST(InputGenerator, ValuesSuitATextModel) {
  const Tensors request = generator({"input_ids=2x3"}).next();
  EXPECT_THAT(request["input_ids"].values<std::int64_t>(),
              Each(AllOf(testing::Ge(0), testing::Lt(26))));
  EXPECT_THAT(request["attention_mask"].values<std::int64_t>(), Each(1));
  EXPECT_THAT(request["token_type_ids"].values<std::int64_t>(), Each(0));
  EXPECT_THAT(request["position_ids"].values<std::int32_t>(), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(request["features"].values<float>(), Each(AllOf(testing::Gt(0), testing::Le(1))));
}

TEST(InputGenerator, OpenAxesGetUsualSizes) {
  const Tensors request =
      InputGenerator(
          {{"image", DataType::f32, {{}, {}, {}, {}}},
           {"frame", DataType::u8, {{}, {}, {}, {.size = 3}}},
           {"key", DataType::f16, {{.name = "n"}, {.size = 2}, {.name = "past"}, {.size = 8}}},
           {"mask", DataType::boolean, {{.name = "n"}, {.name = "past + 1"}}}},
          {})
          .next();
  EXPECT_THAT(request["image"].shape(), ElementsAre(1, 3, 224, 224));
  EXPECT_THAT(request["frame"].shape(), ElementsAre(1, 224, 224, 3));
  EXPECT_THAT(request["key"].shape(), ElementsAre(1, 2, 0, 8));
  EXPECT_THAT(request["mask"].shape(), ElementsAre(1, 32));
}

TEST(InputGenerator, NamesWhatContradictsTheModel) {
  EXPECT_THAT(refusal({"ids=1x8"}), HasSubstr("no input 'ids'; it has 'input_ids', "));
  EXPECT_THAT(refusal({"input_ids=8"}), HasSubstr("has shape [batch, length]"));
  EXPECT_THAT(refusal({"features=8x4..5"}), HasSubstr("has shape [length, 4]"));
  EXPECT_THAT(refusal({"input_ids=1x4..8", "features=9x4"}), HasSubstr("length is already 4..8"));
}

}  // namespace
}  // namespace plait::cli
