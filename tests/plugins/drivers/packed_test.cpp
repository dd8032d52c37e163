#include "base/fault.h"
#include "tests/plugins/drivers/fixture.h"

namespace plait::test {
namespace {

using base::str;
using testing::HasSubstr;

using Packed = OnDevice;

std::string random_bytes(const std::string& name, const char* dtype, const Shape& shape,
                         std::mt19937& random) {
  std::vector<int> values(Tensor(DataType::u8, shape).size());
  for (int& value : values) value = static_cast<int>(random() % 256) - (*dtype == 'i' ? 128 : 0);
  return str("  constant %", name, ": ", dtype, shape, " = ", values, "  ");
}

// Their items take one chunk or several, of 16, 8 and 2 bytes, and the last ends within a chunk.
TEST_F(Packed, ARowGetsTheSameBitsInEveryTile) {
  std::mt19937 random(1);
  for (const auto& [bits, block, size_k] :
       {std::tuple(4, 32, 2176), {8, 128, 384}, {4, 16, 272}, {4, 12, 301}}) {
    SCOPED_TRACE(str(bits, " bits in blocks of ", block));
    const int blocks = (size_k + block - 1) / block;
    const std::string text = str(
        "input %x: f32[m, ", size_k, "]",
        random_bytes("w", "u8", {19, blocks, block * bits / 8}, random),
        "constant %scale: f32[19, ", blocks, "] = random  constant %zero: u8[] = ", 1 << (bits - 1),
        "  %y = packed_matmul(%x, %w, %scale, %zero) {bits = ", bits, "}  output %y");
    const Model model = compile(text, {.hint = Hint::throughput, .streams = 1});
    EXPECT_THAT(model.describe(),
                testing::AllOf(HasSubstr("packed_matmul"), HasSubstr("requests weave")));
    const Model oracle = compile_text(text, {.device = "reference"});
    std::vector<Tensors> requests;
    for (const int rows : {1, 3, 9})
      requests.push_back({{"x", random_floats({rows, size_k}, random)}});
    const std::vector<Pending> woven = submit_together(model, requests[0], requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const Tensor y = woven[i].get()["y"];
      EXPECT_TRUE(same_bits(y, model.infer(requests[i])["y"]));
      // The sums reach some 30 times the range of a field.
      EXPECT_THAT(elements(y),
                  testing::Pointwise(testing::FloatNear(1e-5F * static_cast<float>(1 << bits)),
                                     elements(oracle.infer(requests[i])["y"])));
    }
  }
}

TEST_F(Packed, MatmulsOfOneInputAreOneLaunch) {
  std::mt19937 random(1);
  std::string text =
      "input %x: f32[m, 64]  constant %zero: u8[] = 8  constant %bias: f32[9] = random";
  for (const auto& [name, columns] : {std::pair("q", 40), {"k", 9}, {"v", 9}}) {
    text += str(" ", random_bytes(str(name, "w"), "u8", {columns, 2, 16}, random), " constant %",
                name, "s: f32[", columns, ", 2] = random  %", name, " = packed_matmul(%x, %", name,
                "w, %", name, "s, %zero) {bits = 4}");
  }
  text += "  %y = add(%v, %bias)  output %q  output %k  output %y";
  const Model model = compile(text);
  const Tensors request{{"x", random_floats({3, 64}, random)}};
  reset();
  const Tensors outputs = model.infer(request);
  EXPECT_EQ(control_.launches[0], 1);
  for (const auto& [name, expected] : compile_text(text, {.device = "reference"}).infer(request))
    EXPECT_THAT(elements(outputs[name]),
                testing::Pointwise(testing::FloatNear(1e-4F), elements(expected)));
}

TEST_F(Packed, IntegerSumsAreExactPastWhatF32Holds) {
  std::mt19937 random(1);
  const std::string text = str(
      "input %x: f32[m, 4001]", random_bytes("w", "i8", {4001, 20}, random),
      R"(constant %zero: i8[20] = -128  constant %scale: f32[20] = 1  constant %grid: f32[2] = [0.0078125, 0]
      %positive = abs(%x)  %y = quantized_matmul(%positive, %grid, %w, %scale, %zero)  output %y)");
  control_.most_held = 0;
  const Model model = compile(text);
  EXPECT_LT(control_.most_held, 1.3 * 4001 * 20);
  const Tensors request{{"x", random_floats({5, 4001}, random)}};
  const Tensor expected = compile_text(text, {.device = "reference"}).infer(request)["y"];
  EXPECT_THAT(elements(expected), testing::Each(testing::Gt(0x1p24 * 0.0078125)));
  EXPECT_TRUE(same_bits(model.infer(request)["y"], expected));
}

}  // namespace
}  // namespace plait::test
