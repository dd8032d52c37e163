// Defines what attention.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/attention.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd/math-inl.h"
#include "kernels/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// Scores are held transposed, a row for each key and a lane for each query. So keys and values are
// read where they lie, and the softmax needs no sums across lanes.

/// Sums over keys start afresh after this many. In one long chain, a large weight would swallow
/// the small ones after it.
constexpr std::int64_t kKeysPerSum = 128;

struct ScoreWork {
  const float* keys = nullptr;
  std::int64_t key_stride = 0;
  std::int64_t depth_stride = 0;
  const float* queries = nullptr;  ///< Depth × kPanelWidth.
  std::int64_t depth = 0;
  float scale = 1;
  const float* key_bias = nullptr;  ///< A bias that all queries share.
  std::int64_t key_bias_stride = 0;
  bool scores_hold_bias = false;
  float* scores = nullptr;
  float* maxima = nullptr;
};

template <int Rows, int Vectors>
struct ScoreTile {
  static void run(const ScoreWork& work) {
    Tile<Rows, Vectors> tile;
    tile.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/) HWY_ATTR { sum = zero(); });
    HWY_UNROLL(2)
    for (std::int64_t i = 0; i < work.depth; ++i) {
      tile.add_product(work.keys + i * work.depth_stride, work.key_stride,
                       work.queries + i * kPanelWidth);
    }

    const Vector scale = splat(work.scale);
    float* HWY_RESTRICT scores = work.scores;
    float* HWY_RESTRICT maxima = work.maxima;
    if (work.scores_hold_bias) {
      tile.for_each([&](Vector& sum, int row, std::int64_t column) HWY_ATTR {
        sum = hn::MulAdd(sum, scale, load(scores + row * kPanelWidth + column));
      });
    } else {
      tile.for_each([&](Vector& sum, int row, std::int64_t /*column*/) HWY_ATTR {
        sum = hn::MulAdd(sum, scale, splat(work.key_bias[row * work.key_bias_stride]));
      });
    }
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      Vector largest = load(maxima + i * kLanes);
      HWY_UNROLL(8)
      for (int row = 0; row < Rows; ++row) {
        store(tile.sums[row][i], scores + row * kPanelWidth + i * kLanes);
        largest = hn::Max(largest, tile.sums[row][i]);
      }
      store(largest, maxima + i * kLanes);
    }
  }
};

struct MixWork {
  const float* weights = nullptr;  ///< Keys × kPanelWidth.
  const float* values = nullptr;
  std::int64_t value_stride = 0;
  std::int64_t keys = 0;
  const float* factors = nullptr;  ///< One for each query.
  float* output = nullptr;
  std::int64_t output_stride = 0;
};

template <int Rows, int Vectors>
struct MixTile {
  static void run(const MixWork& arguments) {
    const MixWork work = arguments;
    Tile<Rows, Vectors> tile;
    tile.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/) HWY_ATTR { sum = zero(); });
    for (std::int64_t first = 0; first < work.keys; first += kKeysPerSum) {
      const std::int64_t end = std::min(first + kKeysPerSum, work.keys);
      HWY_UNROLL(2)
      for (std::int64_t key = first; key < end; ++key) {
        tile.add_product(work.weights + key * kPanelWidth, 1,
                         work.values + key * work.value_stride);
      }
      tile.for_each([&](Vector& sum, int row, std::int64_t column) HWY_ATTR {
        float* at = work.output + row * work.output_stride + column;
        store(hn::MulAdd(sum, splat(work.factors[row]), first == 0 ? zero() : load(at)), at);
        sum = zero();
      });
    }
  }
};

using PerQuery = std::array<float, kPanelWidth>;

/// Copies some rows of `matrix` into the lanes of a panel, and zeroes the rest of their vectors.
void transpose_into_panel(const MatrixView& matrix, Range rows, float* panel) {
  if (rows.size() % kLanes != 0) {
    for (std::int64_t i = 0; i < matrix.columns; ++i) {
      store(zero(), panel + i * kPanelWidth + rows.size() / kLanes * kLanes);
    }
  }
  copy_matrix({.data = matrix.data + rows.begin * matrix.row_stride,
               .rows = matrix.columns,
               .columns = rows.size(),
               .row_stride = matrix.column_stride,
               .column_stride = matrix.row_stride},
              panel, kPanelWidth);
}

/// Fills `scores`, and returns each query's largest.
PerQuery score(const AttentionHead& head, Range queries, float* packed_queries, float* scores) {
  static constexpr float kNoBias = 0;
  PerQuery maxima;
  maxima.fill(-kInfinity);
  transpose_into_panel(head.query, queries, packed_queries);
  ScoreWork work{.key_stride = head.key.row_stride,
                 .depth_stride = head.key.column_stride,
                 .queries = packed_queries,
                 .depth = head.key.columns,
                 .scale = head.scale,
                 .maxima = maxima.data()};
  const float* key_bias = &kNoBias;
  if (head.bias.data != nullptr && head.bias.row_stride != 0) {
    transpose_into_panel(head.bias, queries, scores);
    work.scores_hold_bias = true;
  } else if (head.bias.data != nullptr) {
    key_bias = head.bias.data;
    work.key_bias_stride = head.bias.column_stride;
  }
  for_each_tile(head.key.rows, [&](std::int64_t key, std::int64_t count) HWY_ATTR {
    work.keys = head.key.data + key * head.key.row_stride;
    work.key_bias = key_bias + key * work.key_bias_stride;
    work.scores = scores + key * kPanelWidth;
    run_tile<ScoreTile>(count, ceil_div(queries.size(), kLanes), work);
  });
  return maxima;
}

/// Turns scores into weights that are not yet normalised, and returns the factors that would do it.
PerQuery exponentiate(float* scores, std::int64_t keys, std::int64_t queries,
                      const PerQuery& maxima) {
  PerQuery factors{};
  for (std::int64_t query = 0; query < queries; query += kLanes) {
    const Vector largest = load(maxima.data() + query);
    Vector total = zero();
    for (std::int64_t first = 0; first < keys; first += kKeysPerSum) {
      Vector part = zero();
      HWY_UNROLL(2)
      for (std::int64_t key = first; key < std::min(first + kKeysPerSum, keys); ++key) {
        float* at = scores + key * kPanelWidth + query;
        const Vector weight = exp_nonpositive(hn::Sub(load(at), largest));
        store(weight, at);
        part = hn::Add(part, weight);
      }
      total = hn::Add(total, part);
    }
    store(hn::Div(splat(1.0F), total), factors.data() + query);
  }
  return factors;
}

/// `value` has dense rows that can be read in whole vectors.
void mix(const AttentionHead& head, const MatrixView& value, Range queries, const float* weights,
         const PerQuery& factors) {
  std::array<float, kTileRows * kPanelWidth> padded;
  for (std::int64_t column = 0; column < value.columns; column += kPanelWidth) {
    const std::int64_t width = std::min(kPanelWidth, value.columns - column);
    const bool ragged = width % kLanes != 0;
    for_each_tile(queries.size(), [&](std::int64_t query, std::int64_t count) HWY_ATTR {
      float* output = head.output + (queries.begin + query) * head.output_stride + column;
      run_tile<MixTile>(count, ceil_div(width, kLanes),
                        MixWork{.weights = weights + query,
                                .values = value.data + column,
                                .value_stride = value.row_stride,
                                .keys = value.rows,
                                .factors = factors.data() + query,
                                .output = ragged ? padded.data() : output,
                                .output_stride = ragged ? kPanelWidth : head.output_stride});
      if (ragged)
        copy_matrix({padded.data(), count, width, kPanelWidth}, output, head.output_stride);
    });
  }
}

void attend_queries(const AttentionHead& head, Range queries, float* scratch) {
  const std::int64_t keys = head.key.rows;
  if (keys == 0) {
    for (std::int64_t query = queries.begin; query < queries.end; ++query) {
      std::fill_n(head.output + query * head.output_stride, head.value.columns, 0.0F);
    }
    return;
  }
  float* packed_queries = scratch;
  float* scores = packed_queries + head.key.columns * kPanelWidth;

  MatrixView value = head.value;
  if (value.column_stride != 1 || value.columns % kLanes != 0) {
    float* copy = scores + keys * kPanelWidth;
    const std::int64_t stride = round_up(value.columns, kLanes);
    std::fill_n(copy, keys * stride, 0.0F);
    copy_matrix(value, copy, stride);
    value = {copy, keys, value.columns, stride};
  }

  for (std::int64_t first = queries.begin; first < queries.end; first += kPanelWidth) {
    const Range block{first, std::min(first + kPanelWidth, queries.end)};
    const PerQuery maxima = score(head, block, packed_queries, scores);
    mix(head, value, block, scores, exponentiate(scores, keys, block.size(), maxima));
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(attend_queries);

std::int64_t attention_scratch_size(std::int64_t keys, std::int64_t depth, std::int64_t width) {
  return (depth + keys) * panel_width() + packed_size(keys, width);
}

void attend(const AttentionHead& head, Range queries, float* scratch) {
  HWY_DYNAMIC_DISPATCH(attend_queries)(head, queries, scratch);
}

}  // namespace plait::cpu
#endif
