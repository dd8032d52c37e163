#include "kernels/cpu/attention/attention.h"

#include "tests/kernels/cpu/fixture.h"

namespace plait::cpu {
namespace {

PLAIT_TEST_ON_EACH_TARGET(AttentionTest);

double at(const MatrixView& matrix, Index row, Index column) {
  return matrix.data[row * matrix.row_stride + column * matrix.column_stride];
}

Doubles attention_of(const AttentionHead& head) {
  Doubles output;
  for (Index query = 0; query < head.query.rows; ++query) {
    Doubles scores(head.key.rows);
    for (Index key = 0; key < head.key.rows; ++key) {
      for (Index i = 0; i < head.key.columns; ++i) {
        scores[key] += head.scale * at(head.query, query, i) * at(head.key, key, i);
      }
      if (head.bias.data != nullptr) scores[key] += at(head.bias, query, key);
    }
    const Doubles weights = softmax_of(scores);
    for (Index i = 0; i < head.value.columns; ++i) {
      output.push_back(0);
      for (Index key = 0; key < head.key.rows; ++key) {
        output.back() += weights[key] * at(head.value, key, i);
      }
    }
  }
  return output;
}

Floats attended(AttentionHead head, Index parts) {
  Floats output(head.query.rows * head.value.columns, kNan);
  Floats scratch(attention_scratch_size(head), kNan);
  head.output = output.data();
  head.output_stride = head.value.columns;
  for (Index part = 0; part < parts; ++part) {
    attend(head, Range{0, head.query.rows}.part(part, parts), scratch.data());
  }
  return output;
}

TEST_P(AttentionTest, EqualsItsDefinitionForAnyStridesAndSplit) {
  const auto view = [&](const Floats& data, Index rows, Index columns) {
    return pick(0, 2) > 0 ? MatrixView{data.data(), rows, columns, columns, 1}
                          : MatrixView{data.data(), rows, columns, 1, rows};
  };
  for (int trial = 0; trial < 60; ++trial) {
    const Index queries = pick(1, 80);
    const Index keys = trial == 0 ? 0 : pick(1, 40);
    const Index head_size = pick(1, 33);
    const Index width = trial % 2 == 0 ? 16 * pick(1, 5) : pick(1, 70);
    const Floats query = random(queries * head_size, 2);
    const Floats key = random(keys * head_size, 2);
    const Floats value = random(keys * width);
    const Floats bias = random(queries * keys, 3);
    AttentionHead head{view(query, queries, head_size), view(key, keys, head_size),
                       view(value, keys, width)};
    head.scale = 0.3F;
    if (pick(0, 4) > 0) head.bias = {bias.data(), queries, keys, pick(0, 1) * keys, pick(0, 1)};

    const Floats whole = attended(head, 1);
    ASSERT_TRUE(near(whole, attention_of(head), 2e-6)) << queries << " x " << keys;
    ASSERT_TRUE(same_bits(attended(head, pick(2, 5)), whole));
  }
}

TEST_P(AttentionTest, KeepsManySmallWeightsAfterALargeOne) {
  constexpr Index kKeys = 1500;
  const Floats query(4, 1);
  // Each later weight is 4e-8 of the first, which is under half of its last bit.
  Floats key(kKeys, 0);
  key[0] = 17;
  const AttentionHead head{
      {query.data(), 4, 1, 1}, {key.data(), kKeys, 1, 1}, {key.data(), kKeys, 1, 1}};
  EXPECT_TRUE(near(attended(head, 1), attention_of(head), 0, 1e-5));
}

TEST_P(AttentionTest, TreatsMasksAsSoftmaxDoes) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const Floats ones(4, 1);
  const Floats value{1, 3};
  const Floats bias{0, -kInf, kLowest, 0, kLowest, kLowest, -kInf, -kInf};
  const AttentionHead head{{ones.data(), 4, 1, 1},
                           {ones.data(), 2, 1, 1},
                           {value.data(), 2, 1, 1},
                           {bias.data(), 4, 2, 2}};
  EXPECT_TRUE(near(attended(head, 1), {1, 3, 2, kNan}, 0));
}

}  // namespace
}  // namespace plait::cpu
