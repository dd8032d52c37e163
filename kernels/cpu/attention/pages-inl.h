// Defines what pages.h declares. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "kernels/cpu/attention/pages.h"
#include "kernels/cpu/simd/low_precision-inl.h"
#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kSpanKeys = OneQuery::kSpanKeys;
/// Heads that share their keys and values load them once, up to this many.
constexpr int kHeadsAtOnce = 4;

template <class T>
HWY_INLINE const T* row_of(const PagedRows& rows, std::int64_t row) {
  const std::int64_t past = std::ssize(rows.slots);
  return reinterpret_cast<const T*>(row < past ? rows.pool + rows.slots[row] * rows.row_bytes
                                               : rows.added + (row - past) * rows.row_bytes);
}

template <class Action>
HWY_INLINE void with_type(PagedRows::Type type, const Action& action) {
  switch (type) {
    case PagedRows::Type::f32: return action.template operator()<float>();
    case PagedRows::Type::f16: return action.template operator()<hwy::float16_t>();
    case PagedRows::Type::bf16: return action.template operator()<hwy::bfloat16_t>();
  }
}

template <class T, class Lanes>
HWY_INLINE Vector load_row(const T* from, Lanes lanes) {
  if constexpr (std::is_same_v<T, float>) {
    return lanes.load(from);
  } else if constexpr (std::is_same_v<Lanes, AllLanes>) {
    return load_widened(from);
  } else {
    T padded[kLanes] = {};
    std::copy_n(from, lanes.count, padded);
    return load_widened(padded);
  }
}

/// A span's keys or values.
template <class T>
struct SpanRows {
  SpanRows() = default;
  SpanRows(const PagedRows& all, std::int64_t span, std::int64_t keys)
      : count(std::min(keys - span * kSpanKeys, kSpanKeys)) {
    for (std::int64_t i = 0; i < count; ++i) rows[i] = row_of<T>(all, span * kSpanKeys + i);
  }

  std::int64_t count = 0;
  std::array<const T*, kSpanKeys> rows;
};

/// Fetches some elements of each row of the next span, in the order in which they lie.
template <class T>
class Lookahead {
 public:
  Lookahead(const SpanRows<T>& span, Range columns)
      : span_(span), columns_(columns), column_(columns.begin) {}

  HWY_INLINE void advance(std::int64_t elements) {
    constexpr std::int64_t kLine = 64 / sizeof(T);
    if (row_ == span_.count) return;
    const T* row = span_.rows[row_];
    for (const std::int64_t end = column_ + elements; column_ < end; column_ += kLine)
      fetch(row, column_ * std::int64_t{sizeof(T)});
    if (column_ < columns_.end) return;
    column_ = columns_.begin;
    ++row_;
  }

 private:
  const SpanRows<T>& span_;
  Range columns_;
  std::int64_t row_ = 0;
  std::int64_t column_;
};

/// Lane i is the sum of the lanes of `vectors[i]`.
template <int kCount = kLanes>
HWY_INLINE Vector sum_each(const Vector* vectors) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    const Vector low = sum_each<kCount / 2>(vectors);
    const Vector high = sum_each<kCount / 2>(vectors + kCount / 2);
    return hn::Add(hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low));
  }
}

/// What weights are relative to, so that scores of -∞ all weigh 0.
HWY_INLINE Vector base_of(float highest) { return splat(highest == -kInfinity ? 0 : highest); }

/// From a head's products with a span's keys, which are not yet summed across lanes.
void weigh_span(const OneQuery& step, std::int64_t span, std::int64_t head, const Vector* products,
                float* weights) {
  const std::int64_t first = span * kSpanKeys;
  const std::int64_t count = std::min(step.key_count - first, kSpanKeys);
  const float* bias = step.heads[head].bias;
  std::array<float, kSpanKeys> biases{};
  for (std::int64_t i = 0; bias != nullptr && i < count; ++i)
    biases[i] = bias[(first + i) * step.bias_stride];
  Vector scores[kSpanKeys / kLanes];
  Vector highest = splat(-kInfinity);
  for (std::int64_t i = 0; i < kSpanKeys; i += kLanes) {
    const Vector added = load(biases.data() + i);
    Vector score = hn::MulAdd(sum_each(products + i), splat(step.scale), added);
    if (step.selects) score = hn::IfThenElse(hn::Le(added, splat(-1e30F)), added, score);
    const auto real = hn::FirstN(kFloats, std::max<std::int64_t>(count - i, 0));
    scores[i / kLanes] = hn::IfThenElse(real, score, splat(-kInfinity));
    highest = hn::Max(highest, scores[i / kLanes]);
  }
  float* partial = step.partial(span, head) + step.width;
  partial[0] = hn::ReduceMax(kFloats, highest);
  Vector total = zero();
  for (std::int64_t i = 0; i < kSpanKeys; i += kLanes) {
    const Vector weight = exp_nonpositive(hn::Sub(scores[i / kLanes], base_of(partial[0])));
    store(weight, weights + i);
    total = hn::Add(total, weight);
  }
  partial[1] = hn::ReduceSum(kFloats, total);
}

template <class T, int kHeads>
void attend_span(const OneQuery& step, std::int64_t span, std::int64_t head,
                 const SpanRows<T>& keys, const SpanRows<T>& values, Lookahead<T>& next_keys,
                 Lookahead<T>& next_values) {
  const OneQuery::Head* heads = &step.heads[head];
  const std::int64_t size = step.head_size;
  const std::int64_t width = step.width;
  const float* queries[kHeads];
  for (int h = 0; h < kHeads; ++h) queries[h] = heads[h].query;
  Vector products[kHeads][kSpanKeys];
  for (std::int64_t key = 0; key < kSpanKeys; ++key) {
    Vector sums[kHeads];
    for (Vector& sum : sums) sum = zero();
    next_keys.advance(size);
    if (key < keys.count) {
      const T* row = keys.rows[key] + heads->key_start;
      for_each_vector(size, [&](std::int64_t i, auto lanes) HWY_ATTR {
        const Vector part = load_row(row + i, lanes);
        HWY_UNROLL(4)
        for (int h = 0; h < kHeads; ++h)
          sums[h] = hn::MulAdd(lanes.load(queries[h] + i), part, sums[h]);
      });
    }
    HWY_UNROLL(4)
    for (int h = 0; h < kHeads; ++h) products[h][key] = sums[h];
  }
  float weights[kHeads][kSpanKeys];
  for (int h = 0; h < kHeads; ++h) weigh_span(step, span, head + h, products[h], weights[h]);

  const auto mix = [&]<int kVectors>(std::int64_t column, auto lanes) HWY_ATTR {
    Vector sums[kHeads * kVectors];
    for (Vector& sum : sums) sum = zero();
    const std::int64_t start = heads->value_start + column;
    for (std::int64_t key = 0; key < values.count; ++key) {
      next_values.advance(kVectors * kLanes);
      HWY_UNROLL(4)
      for (int i = 0; i < kVectors; ++i) {
        const Vector part = load_row(values.rows[key] + start + i * kLanes, lanes);
        HWY_UNROLL(4)
        for (int h = 0; h < kHeads; ++h)
          sums[h * kVectors + i] = hn::MulAdd(splat(weights[h][key]), part, sums[h * kVectors + i]);
      }
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kHeads * kVectors; ++i)
      lanes.store(sums[i],
                  step.partial(span, head + i / kVectors) + column + i % kVectors * kLanes);
  };
  // So many that the sums stay in registers.
  constexpr int kWide = kHeads <= 2 || kLanes == 16 ? 4 : 2;
  std::int64_t done = 0;
  for (; done + kWide * kLanes <= width; done += kWide * kLanes)
    mix.template operator()<kWide>(done, AllLanes{});
  for_each_vector(width - done, [&](std::int64_t i, auto lanes)
                                    HWY_ATTR { mix.template operator()<1>(done + i, lanes); });
}

template <class T>
void attend_spans_of(const OneQuery& step, Range spans, Range heads) {
  constexpr std::array kByCount{attend_span<T, 1>, attend_span<T, 2>, attend_span<T, 3>,
                                attend_span<T, 4>};
  static_assert(kByCount.size() == kHeadsAtOnce);
  const OneQuery::Head& first = step.heads[heads.begin];
  const OneQuery::Head& last = step.heads[heads.end - 1];
  const Range key_columns{first.key_start, last.key_start + step.head_size};
  const Range value_columns{first.value_start, last.value_start + step.width};
  const auto rows_of = [&](const PagedRows& all, std::int64_t span) {
    return span < spans.end ? SpanRows<T>(all, span, step.key_count) : SpanRows<T>();
  };
  SpanRows<T> keys = rows_of(step.keys, spans.begin);
  Lookahead<T> at_once(keys, key_columns);
  for (std::int64_t row = 0; row < keys.count; ++row) at_once.advance(key_columns.size());
  for (std::int64_t span = spans.begin; span < spans.end; ++span) {
    const SpanRows<T> values = rows_of(step.values, span);
    const SpanRows<T> later = rows_of(step.keys, span + 1);
    Lookahead<T> beside_keys(values, value_columns);
    Lookahead<T> beside_values(later, key_columns);
    for (std::int64_t head = heads.begin; head < heads.end;) {
      const auto shares = [&](std::int64_t other) {
        return other < heads.end && step.heads[other].key_start == step.heads[head].key_start &&
               step.heads[other].value_start == step.heads[head].value_start;
      };
      int count = 1;
      while (count < kHeadsAtOnce && shares(head + count)) ++count;
      kByCount[count - 1](step, span, head, keys, values, beside_keys, beside_values);
      head += count;
    }
    keys = later;
  }
}

void attend_some_spans(const OneQuery& step, Range spans, Range heads) {
  with_type(step.keys.type, [&]<class T>() HWY_ATTR { attend_spans_of<T>(step, spans, heads); });
}

void join_some_spans(const OneQuery& step, Range heads) {
  const std::int64_t width = step.width;
  for (std::int64_t head = heads.begin; head < heads.end; ++head) {
    float highest = -kInfinity;
    for (std::int64_t span = 0; span < step.spans(); ++span)
      highest = std::max(highest, step.partial(span, head)[width]);
    float* output = step.heads[head].output;
    std::fill_n(output, width, 0.0F);
    float total = 0;
    for (std::int64_t span = 0; span < step.spans(); ++span) {
      const float* partial = step.partial(span, head);
      const Vector shrink = exp_nonpositive(hn::Sub(splat(partial[width]), base_of(highest)));
      total += hn::GetLane(shrink) * partial[width + 1];
      for_each_vector(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
        lanes.store(hn::MulAdd(shrink, lanes.load(partial + i), lanes.load(output + i)),
                    output + i);
      });
    }
    // Where every weight is 0 so is the sum, unless a value is not finite.
    if (step.zero_nan && std::isnan(total)) std::fill_n(output, width, 0.0F);
    if (step.zero_nan && (total == 0 || std::isnan(total))) continue;
    for_each_vector(width, [&](std::int64_t i, auto lanes) HWY_ATTR {
      lanes.store(hn::Div(lanes.load(output + i), splat(total)), output + i);
    });
  }
}

void gather_some_head(const PagedRows& from, std::int64_t start, const MatrixView& shape,
                      float* to) {
  constexpr std::int64_t kRowsAhead = 12;
  with_type(from.type, [&]<class T>() HWY_ATTR {
    for (std::int64_t row = 0; row < shape.rows; ++row, to += shape.columns) {
      const T* source = row_of<T>(from, row) + start;
      const T* later = row_of<T>(from, std::min(row + kRowsAhead, shape.rows - 1)) + start;
      for_each_vector(shape.columns, [&](std::int64_t i, auto lanes) HWY_ATTR {
        fetch(later + i, 0);
        lanes.store(load_row(source + i, lanes), to + i);
      });
    }
  });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(gather_some_head);
HWY_EXPORT(attend_some_spans);
HWY_EXPORT(join_some_spans);

void gather_head(const PagedRows& from, std::int64_t start, const MatrixView& shape, float* to) {
  HWY_DYNAMIC_DISPATCH(gather_some_head)(from, start, shape, to);
}

void attend_spans(const OneQuery& step, Range spans, Range heads) {
  HWY_DYNAMIC_DISPATCH(attend_some_spans)(step, spans, heads);
}

void join_spans(const OneQuery& step, Range heads) {
  HWY_DYNAMIC_DISPATCH(join_some_spans)(step, heads);
}

}  // namespace plait::cpu
#endif
