// Defines what attention.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/reduce/normalize.h"
#include "kernels/cpu/simd/math-inl.h"
#include "kernels/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

// Scores are held transposed, a row for each key and a lane for each query. So keys and values are
// read where they lie, and the softmax needs no sums across lanes.

constexpr float kHidden = -1e30F;

struct ScoreWork {
  const float* keys = nullptr;
  std::int64_t key_stride = 0;
  std::int64_t feature_stride = 0;
  const float* queries = nullptr;  ///< Head size × kPanelWidth.
  std::int64_t head_size = 0;
  float scale = 1;
  const float* key_bias = nullptr;  ///< A bias that all queries share.
  std::int64_t key_bias_stride = 0;
  bool scores_hold_bias = false;
  /// A bias of this or less replaces its score. None does if it is NaN.
  float replacing = 0;
  float* scores = nullptr;
  float* maxima = nullptr;
};

template <int Rows, int Vectors>
struct ScoreTile {
  static void run(const ScoreWork& work) {
    Tile<Rows, Vectors> tile;
    tile.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/) HWY_ATTR { sum = zero(); });
    HWY_UNROLL(4)
    for (std::int64_t i = 0; i < work.head_size; ++i) {
      tile.add_product(work.keys + i * work.feature_stride, work.key_stride,
                       work.queries + i * kPanelWidth);
    }

    const Vector scale = splat(work.scale);
    const Vector replacing = splat(work.replacing);
    float* HWY_RESTRICT scores = work.scores;
    float* HWY_RESTRICT maxima = work.maxima;
    const auto biased = [&](Vector sum, Vector bias) HWY_ATTR {
      return hn::IfThenElse(hn::Le(bias, replacing), bias, hn::MulAdd(sum, scale, bias));
    };
    if (work.scores_hold_bias) {
      tile.for_each([&](Vector& sum, int row, std::int64_t column)
                        HWY_ATTR { sum = biased(sum, load(scores + row * kPanelWidth + column)); });
    } else {
      tile.for_each([&](Vector& sum, int row, std::int64_t /*column*/) HWY_ATTR {
        sum = biased(sum, splat(work.key_bias[row * work.key_bias_stride]));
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
  const float* earlier = nullptr;  ///< The sums over the keys before these, in a panel; or null.
  const float* factors = nullptr;  ///< One for each query; null until the last keys.
  float* output = nullptr;
  std::int64_t output_stride = 0;
};

template <int Rows, int Vectors>
struct MixTile {
  static void run(const MixWork& arguments) {
    const MixWork work = arguments;
    Tile<Rows, Vectors> tile;
    tile.for_each([](Vector& sum, int /*row*/, std::int64_t /*column*/) HWY_ATTR { sum = zero(); });
    HWY_UNROLL(4)
    for (std::int64_t key = 0; key < work.keys; ++key) {
      tile.add_product(work.weights + key * kPanelWidth, 1, work.values + key * work.value_stride);
    }
    if (work.earlier != nullptr) {
      tile.for_each([&](Vector& sum, int row, std::int64_t column) HWY_ATTR {
        sum = hn::Add(sum, load(work.earlier + row * kPanelWidth + column));
      });
    }
    if (work.factors != nullptr) {
      tile.for_each([&](Vector& sum, int row, std::int64_t /*column*/)
                        HWY_ATTR { sum = hn::Mul(sum, splat(work.factors[row])); });
    }
    tile.for_each([&](Vector& sum, int row, std::int64_t column)
                      HWY_ATTR { store(sum, work.output + row * work.output_stride + column); });
  }
};

/// The weights of this many keys and a panel of their values stay in the nearest cache. Each such
/// run is summed apart, since a long sum would round its small terms away.
constexpr std::int64_t kKeysAtOnce = 64;

/// Values whose rows can be read in whole vectors, a panel's width at a time.
struct ValuePanels {
  const float* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t panel_stride = 0;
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
                 .feature_stride = head.key.column_stride,
                 .queries = packed_queries,
                 .head_size = head.key.columns,
                 .scale = head.scale,
                 .replacing = head.selects ? kHidden : std::numeric_limits<float>::quiet_NaN(),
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
                      const PerQuery& maxima, bool zero_nan) {
  PerQuery factors{};
  for (std::int64_t first = 0; first < keys; first += kKeysAtOnce) {
    const std::int64_t end = std::min(first + kKeysAtOnce, keys);
    for (std::int64_t query = 0; query < queries; query += kLanes) {
      const Vector largest = load(maxima.data() + query);
      Vector totals[4] = {zero(), zero(), zero(), zero()};
      const auto convert = [&]<int kKeys>(std::int64_t key) HWY_ATTR {
        float* at = scores + key * kPanelWidth + query;
        Vector weights[kKeys];
        for (int i = 0; i < kKeys; ++i) {
          weights[i] = exp_nonpositive(hn::Sub(load(at + i * kPanelWidth), largest));
        }
        for (int i = 0; i < kKeys; ++i) {
          store(weights[i], at + i * kPanelWidth);
          totals[i] = hn::Add(totals[i], weights[i]);
        }
      };
      std::int64_t key = first;
      for (; key + 4 <= end; key += 4) convert.template operator()<4>(key);
      for (; key < end; ++key) convert.template operator()<1>(key);
      const Vector total =
          hn::Add(load(factors.data() + query),
                  hn::Add(hn::Add(totals[0], totals[1]), hn::Add(totals[2], totals[3])));
      store(end < keys ? total : hn::Div(splat(1.0F), total), factors.data() + query);
    }
  }
  for (std::int64_t query = 0; zero_nan && query < queries; ++query) {
    if (!std::isnan(factors[query])) continue;
    factors[query] = 1;
    for (std::int64_t key = 0; key < keys; ++key) scores[key * kPanelWidth + query] = 0;
  }
  return factors;
}

/// `sums` has room for a square of a panel's width for each panel of values.
void mix(const AttentionHead& head, const ValuePanels& values, Range queries, const float* weights,
         const PerQuery& factors, float* sums) {
  const std::int64_t parts = ceil_div(head.key.rows, kKeysAtOnce);
  for (std::int64_t part = 0; part < parts; ++part) {
    const Range keys = Range{0, head.key.rows}.part(part, parts);
    const bool last = part + 1 == parts;
    for (std::int64_t column = 0; column < head.value.columns; column += kPanelWidth) {
      const std::int64_t width = std::min(kPanelWidth, head.value.columns - column);
      const bool direct = last && width % kLanes == 0;
      const float* panel = values.data + column / kPanelWidth * values.panel_stride;
      for_each_tile(queries.size(), [&](std::int64_t query, std::int64_t count) HWY_ATTR {
        float* output = head.output + (queries.begin + query) * head.output_stride + column;
        float* kept = sums + (column + query) * kPanelWidth;
        run_tile<MixTile>(count, ceil_div(width, kLanes),
                          MixWork{.weights = weights + keys.begin * kPanelWidth + query,
                                  .values = panel + keys.begin * values.row_stride,
                                  .value_stride = values.row_stride,
                                  .keys = keys.size(),
                                  .earlier = part > 0 ? kept : nullptr,
                                  .factors = last ? factors.data() + query : nullptr,
                                  .output = direct ? output : kept,
                                  .output_stride = direct ? head.output_stride : kPanelWidth});
        if (last && !direct)
          copy_matrix({kept, count, width, kPanelWidth}, output, head.output_stride);
      });
    }
  }
}

/// Whether those rows hold only numbers so small that no score of them outweighs a mask.
bool are_moderate(const MatrixView& matrix, Range rows) {
  constexpr float kLimit = 0x1p32F;
  bool all = true;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const float* data = matrix.data + row * matrix.row_stride;
    if (matrix.column_stride == 1) {
      for_each_vector(matrix.columns, [&](std::int64_t i, auto lanes) HWY_ATTR {
        all &= hn::AllTrue(kFloats, hn::Le(hn::Abs(lanes.load(data + i)), splat(kLimit)));
      });
    } else {
      for (std::int64_t i = 0; i < matrix.columns; ++i)
        all &= std::abs(data[i * matrix.column_stride]) <= kLimit;
    }
  }
  return all;
}

/// The head without the last keys that its bias hides from all of `queries`, unless they could
/// still reach the output: NaN does through a weight of 0, and any does if the other scores are
/// -∞. Earlier calls have found the values from `checked` on moderate, and with those all keys.
AttentionHead without_hidden_keys(AttentionHead head, Range queries, std::int64_t& checked) {
  constexpr float kClearlySeen = -1e20F;
  if (head.bias.data == nullptr || head.bias.column_stride != 1) return head;
  const std::int64_t last = head.bias.row_stride == 0 ? queries.begin + 1 : queries.end;
  std::int64_t seen = 0;
  for (std::int64_t query = queries.begin; query < last; ++query) {
    const float* bias = head.bias.data + query * head.bias.row_stride;
    std::int64_t end = head.key.rows;
    while (end >= kLanes &&
           hn::AllTrue(kFloats, hn::Le(load(bias + end - kLanes), splat(kHidden)))) {
      end -= kLanes;
    }
    while (end > 0 && bias[end - 1] <= kHidden) --end;
    // Hidden keys do count for a query that has no better ones.
    if (end == 0 || bias[end - 1] < kClearlySeen) return head;
    seen = std::max(seen, end);
  }
  const std::int64_t keys = head.key.rows;
  if (seen == keys || std::abs(head.scale) * static_cast<float>(head.key.columns) > 0x1p30F ||
      !are_moderate(head.query, queries) ||
      (checked == keys && !are_moderate(head.key, {0, keys})) ||
      !are_moderate(head.value, {std::min(seen, checked), checked})) {
    return head;
  }
  checked = std::min(seen, checked);
  head.key.rows = head.value.rows = head.bias.columns = seen;
  return head;
}

/// Starts to fetch a later row. Those of a cache lie too far apart for the CPU to foresee.
HWY_INLINE void fetch_later_row(const MatrixView& matrix, std::int64_t row) {
  constexpr std::int64_t kRowsAhead = 12;
  if (row + kRowsAhead >= matrix.rows) return;
  const float* later = matrix.data + (row + kRowsAhead) * matrix.row_stride;
  for (std::int64_t i = 0; i < matrix.columns; i += kLineFloats)
    __builtin_prefetch(later + i, 0, 2);
}

/// For too few queries to fill the lanes: these run along the dense rows of the operands instead.
void attend_one(const AttentionHead& head, std::int64_t query, float* scores) {
  const std::int64_t keys = head.key.rows;
  const float* row = head.query.data + query * head.query.row_stride;
  for (std::int64_t key = 0; key < keys; ++key) {
    const float* other = head.key.data + key * head.key.row_stride;
    fetch_later_row(head.key, key);
    Vector sum = zero();
    for_each_vector(head.key.columns, [&](std::int64_t i, auto lanes) HWY_ATTR {
      sum = hn::MulAdd(lanes.load(row + i), lanes.load(other + i), sum);
    });
    scores[key] = hn::ReduceSum(kFloats, sum) * head.scale;
    if (head.bias.data != nullptr) {
      const float bias =
          head.bias.data[query * head.bias.row_stride + key * head.bias.column_stride];
      scores[key] = head.selects && bias <= kHidden ? bias : scores[key] + bias;
    }
  }
  softmax(keys, scores, scores, {0, 1});
  if (head.zero_nan && std::isnan(scores[0])) std::fill_n(scores, keys, 0.0F);

  float* output = head.output + query * head.output_stride;
  std::fill_n(output, head.value.columns, 0.0F);
  for (std::int64_t first = 0; first < keys; first += kKeysAtOnce) {
    const std::int64_t end = std::min(first + kKeysAtOnce, keys);
    const auto add = [&]<int kVectors>(std::int64_t column, auto lanes) HWY_ATTR {
      Vector sums[kVectors];
      for (Vector& sum : sums) sum = zero();
      for (std::int64_t key = first; key < end; ++key) {
        if (column == 0) fetch_later_row(head.value, key);
        const float* value = head.value.data + key * head.value.row_stride + column;
        HWY_UNROLL(4)
        for (int i = 0; i < kVectors; ++i) {
          sums[i] = hn::MulAdd(splat(scores[key]), lanes.load(value + i * kLanes), sums[i]);
        }
      }
      for (int i = 0; i < kVectors; ++i) {
        float* at = output + column + i * kLanes;
        lanes.store(hn::Add(sums[i], lanes.load(at)), at);
      }
    };
    std::int64_t done = 0;
    for (; done + 4 * kLanes <= head.value.columns; done += 4 * kLanes) {
      add.template operator()<4>(done, AllLanes{});
    }
    for_each_vector(head.value.columns - done, [&](std::int64_t i, auto lanes) HWY_ATTR {
      add.template operator()<1>(done + i, lanes);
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
  std::int64_t checked = keys;
  if (head.takes_queries_singly()) {
    for (std::int64_t query = queries.begin; query < queries.end; ++query) {
      attend_one(without_hidden_keys(head, {query, query + 1}, checked), query, scratch);
    }
    return;
  }
  float* packed_queries = scratch;
  float* scores = packed_queries + head.key.columns * kPanelWidth;

  float* sums = scores + keys * kPanelWidth;
  float* packed_values = sums + packed_size(kPanelWidth, head.value.columns);
  float* dense_keys = packed_values + packed_size(keys, head.value.columns);

  // A head's rows lie far apart, on few of the cache's sets. Many that are read often are copied.
  constexpr std::int64_t kFewKeys = 48;
  const bool copies = keys > kFewKeys && queries.size() > 2 * kPanelWidth;
  ValuePanels values{head.value.data, head.value.row_stride, kPanelWidth};
  if (copies || head.value.column_stride != 1 || head.value.columns % kLanes != 0) {
    pack(head.value, {0, panel_count(head.value.columns)}, packed_values);
    values = {packed_values, kPanelWidth, keys * kPanelWidth};
  }
  AttentionHead near = head;
  if (copies) {
    copy_matrix(head.key, dense_keys, head.key.columns);
    near.key = {dense_keys, keys, head.key.columns, head.key.columns};
  }

  for (std::int64_t first = queries.begin; first < queries.end; first += kPanelWidth) {
    const Range block{first, std::min(first + kPanelWidth, queries.end)};
    const AttentionHead seen = without_hidden_keys(near, block, checked);
    const PerQuery maxima = score(seen, block, packed_queries, scores);
    mix(seen, values, block, scores,
        exponentiate(scores, seen.key.rows, block.size(), maxima, head.zero_nan), sums);
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(attend_queries);

std::int64_t attention_scratch_size(const AttentionHead& head) {
  const std::int64_t keys = head.key.rows;
  if (head.takes_queries_singly()) return keys;
  return (head.key.columns + keys) * panel_width() +
         packed_size(panel_width() + keys, head.value.columns) + keys * head.key.columns;
}

void attend(const AttentionHead& head, Range queries, float* scratch) {
  HWY_DYNAMIC_DISPATCH(attend_queries)(head, queries, scratch);
}

}  // namespace plait::cpu
#endif
