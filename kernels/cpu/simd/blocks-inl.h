// A matmul, cut into blocks for the caches and into tiles for the registers.

#if defined(PLAIT_KERNELS_CPU_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_BLOCKS_INL_H
#undef PLAIT_KERNELS_CPU_BLOCKS_INL_H
#else
#define PLAIT_KERNELS_CPU_BLOCKS_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/elementwise/chain.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/simd/activation-inl.h"
#include "kernels/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

inline constexpr std::int64_t kUnroll = 4;
inline constexpr std::int64_t kPrefetchesPerRound = kUnroll * kPanelWidth / kLineFloats / 2;

/// A sum starts afresh at each multiple of this many terms, because the error of one chain of
/// multiply-adds grows with its length. Sums of bf16 are one chain: their operands err far more.
inline constexpr std::int64_t kSumLength = 128;
inline constexpr std::int64_t kShortSumLength = 32;

// Limits on a block, which decide the traffic between caches and never a result. Speed is flat
// for a factor of two around each.
inline constexpr std::int64_t kMaxDepth = kSinglePassK;
static_assert(kMaxDepth % kSumLength == 0);
inline constexpr std::int64_t kMaxRows = 512;
inline constexpr std::int64_t kBlockFloats = std::int64_t{16} * 1024;
/// Nothing fetches a product's first block ahead of time. Up to this many rows that wait matters,
/// and blocks are a quarter of the size.
inline constexpr std::int64_t kFewRows = 36;

/// One tile's share of a product, over part of K.
struct TileWork {
  const float* left = nullptr;
  std::int64_t left_stride = 0;
  const float* right = nullptr;
  std::int64_t size_k = 0;
  std::int64_t sum_length = kSumLength;
  float* output = nullptr;
  std::int64_t output_stride = 0;
  bool resume = false;  ///< The output holds the sums over K before this part.
  /// How many lanes of each row's last vector exist.
  std::size_t last_lanes = kLanes;
  const Bounds* bounds = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  const char* prefetch = nullptr;
  std::int64_t prefetch_step = 0;
};

template <bool kPairs, int Rows, int Vectors>
HWY_INLINE void add_products(Tile<Rows, Vectors>& tile, const TileWork& work, Range size_k) {
  const float* left = work.left + size_k.begin;
  const float* right = work.right + size_k.begin * kPanelWidth;
  const std::int64_t left_stride = work.left_stride;
  if constexpr (Vectors > kTileVectors) {
    HWY_UNROLL(1)
    for (std::int64_t i = 0; i < size_k.size(); ++i) {
      tile.template add_product<kPairs>(left + i, left_stride, right + i * kPanelWidth,
                                        work.size_k * kPanelWidth);
    }
    return;
  }
  const std::int64_t prefetch_step = work.prefetch_step;
  const char* prefetch =
      work.prefetch + size_k.begin / kUnroll * kPrefetchesPerRound * prefetch_step;
  const float* lower = tile.lower_half(left, left_stride);
  const float* const end = right + size_k.size() / kUnroll * kUnroll * kPanelWidth;
  HWY_UNROLL(1)
  while (right != end) {
    // Hidden from the compiler, which would derive each row's address from the last in every round.
    // The instructions count when another thread shares the core.
    asm("" : "+r"(left), "+r"(lower), "+r"(prefetch));
    HWY_UNROLL(8)
    for (int i = 0; i < kPrefetchesPerRound; ++i, prefetch += prefetch_step) {
      __builtin_prefetch(prefetch, 0, 2);
    }
    HWY_UNROLL(4)
    for (int i = 0; i < kUnroll; ++i, ++left, ++lower, right += kPanelWidth) {
      tile.template add_product<kPairs>(left, lower, left_stride, right);
    }
  }
  HWY_UNROLL(1)
  for (std::int64_t i = size_k.size() % kUnroll; i > 0; --i, ++left, right += kPanelWidth) {
    tile.template add_product<kPairs>(left, left_stride, right);
  }
}

/// Calls `body(sum, row, column, lanes)`, where `last` reaches the last vector of each row.
template <int Rows, int Vectors, class Last, class Body>
HWY_INLINE void for_each_sum(Tile<Rows, Vectors>& tile, Last last, const Body& body) {
  tile.for_each([&](Vector& sum, int row, std::int64_t column) HWY_ATTR {
    column + kLanes < Vectors* kLanes ? body(sum, row, column, AllLanes{})
                                      : body(sum, row, column, last);
  });
}

template <bool kPairs, int Rows, int Vectors>
struct MultiplyTile {
  static void run(const TileWork& work) {
    Tile<Rows, Vectors> tile;
    tile.for_each([&](Vector& sum, int row, std::int64_t column) HWY_ATTR {
      sum = zero();
      if (column % kLineFloats == 0)
        __builtin_prefetch(work.output + row * work.output_stride + column, 1);
    });
    if (work.residual != nullptr) {
      tile.for_each([&](Vector& /*sum*/, int row, std::int64_t column) HWY_ATTR {
        if (column % kLineFloats == 0)
          __builtin_prefetch(work.residual + row * work.output_stride + column);
      });
    }

    if constexpr (kPairs) {
      if (work.resume) add_rows(tile, work, work.output, work.output_stride);
      add_products<true>(tile, work, {0, work.size_k});
    } else {
      add_in_runs(tile, work);
    }

    if (work.bias != nullptr) add_rows(tile, work, work.bias, 0);
    if (work.residual != nullptr) add_rows(tile, work, work.residual, work.output_stride);
    if (work.bounds != nullptr) {
      const Vector lowest = splat(work.bounds->lowest);
      const Vector highest = splat(work.bounds->highest);
      tile.for_each([&](Vector& sum, int /*row*/, std::int64_t /*column*/)
                        HWY_ATTR { sum = clamp(sum, lowest, highest); });
    }
    for_each_lanes(tile, work,
                   [output = work.output, stride = work.output_stride](
                       Vector& sum, int row, std::int64_t column, auto lanes)
                       HWY_ATTR { lanes.store(sum, output + row * stride + column); });
  }

 private:
  template <class Body>
  static HWY_INLINE void for_each_lanes(Tile<Rows, Vectors>& tile, const TileWork& work,
                                        const Body& body) {
    if (Vectors > kTileVectors || work.last_lanes == kLanes)
      return for_each_sum(tile, AllLanes{}, body);
    for_each_sum(tile, FirstLanes{work.last_lanes}, body);
  }

  static HWY_INLINE void add_rows(Tile<Rows, Vectors>& tile, const TileWork& work,
                                  const float* rows, std::int64_t stride) {
    for_each_lanes(tile, work, [&](Vector& sum, int row, std::int64_t column, auto lanes) HWY_ATTR {
      sum = hn::Add(sum, lanes.load(rows + row * stride + column));
    });
  }

  static HWY_INLINE void add_in_runs(Tile<Rows, Vectors>& tile, const TileWork& work) {
    // The output may be the residual, so the sums so far wait elsewhere.
    HWY_ALIGN float waiting[Rows * Vectors * kLanes];
    const float* earlier = work.resume ? work.output : nullptr;
    std::int64_t earlier_stride = work.output_stride;
    for (std::int64_t first = 0;; first += work.sum_length) {
      add_products<false>(tile, work, {first, std::min(first + work.sum_length, work.size_k)});
      if (earlier != nullptr) add_rows(tile, work, earlier, earlier_stride);
      if (first + work.sum_length >= work.size_k) break;
      earlier = waiting;
      earlier_stride = Vectors * kLanes;
      tile.for_each([&](Vector& sum, int row, std::int64_t column) HWY_ATTR {
        store(sum, waiting + row * earlier_stride + column);
        sum = zero();
      });
    }
  }
};

template <bool kPairs>
struct Tiles {
  template <int Rows, int Vectors>
  using Multiply = MultiplyTile<kPairs, Rows, Vectors>;
};

/// A part of the right operand, small enough to stay in the second-level cache while every row
/// passes over it.
struct Block {
  const float* matrix = nullptr;
  Range panels;
  Range size_k;
};

inline const float* panel_start(const Gemm& problem, const Block& block, std::int64_t panel) {
  return block.matrix + (panel * problem.size_k + block.size_k.begin) * kPanelWidth;
}

/// Multiplies `rows` by `block`. Meanwhile each tile fetches its share of `next`, so that weights
/// arrive from memory at an even pace, behind the arithmetic.
template <bool kPairs>
void multiply_block(const Gemm& problem, Range rows, const Block& block, const Block& next) {
  const Epilogue& epilogue = problem.epilogue;
  const bool last = block.size_k.end == problem.size_k;
  const std::int64_t tiles = ceil_div(rows.size(), kTileRows);
  const Range columns{block.panels.begin * kPanelWidth,
                      std::min(block.panels.end * kPanelWidth, problem.columns)};
  // A lone tile has no arithmetic to hide a fetch behind, and the CPU's own runs faster.
  const std::int64_t share = tiles > 1 ? next.size_k.size() * kPanelWidth / tiles : 0;
  const std::int64_t prefetches =
      std::max<std::int64_t>(block.size_k.size() / kUnroll, 1) * kPrefetchesPerRound;

  TileWork work{.left_stride = problem.left_stride,
                .size_k = block.size_k.size(),
                .sum_length = problem.short_sums ? kShortSumLength : kSumLength,
                .output_stride = problem.output_stride,
                .resume = block.size_k.begin > 0,
                .bounds = last ? epilogue.bounds() : nullptr,
                .prefetch_step = ceil_div(share * std::int64_t{sizeof(float)}, prefetches)};
  std::int64_t fetched_floats = 0;
  for_each_tile(rows.size(), [&](std::int64_t first, std::int64_t count) HWY_ATTR {
    const std::int64_t row = rows.begin + first;
    work.left = problem.left + row * problem.left_stride + block.size_k.begin;
    for (std::int64_t i = 0; i < block.panels.size(); ++i) {
      const std::int64_t column = columns.begin + i * kPanelWidth;
      const std::int64_t width = std::min(kPanelWidth, columns.end - column);
      const std::int64_t offset = row * problem.output_stride + column;
      const std::int64_t fetched = std::min(next.panels.begin + i, next.panels.end - 1);
      work.right = panel_start(problem, block, block.panels.begin + i);
      work.output = problem.output + offset;
      work.prefetch =
          reinterpret_cast<const char*>(panel_start(problem, next, fetched) + fetched_floats);
      if (last && epilogue.bias != nullptr) work.bias = epilogue.bias + column;
      if (last && epilogue.residual != nullptr) work.residual = epilogue.residual + offset;
      work.last_lanes = static_cast<std::size_t>(width - 1) % kLanes + 1;
      run_tile<Tiles<kPairs>::template Multiply>(count, ceil_div(width, kLanes), work);
    }
    if (last && work.bounds == nullptr) {
      finish_sums(epilogue, problem.output + row * problem.output_stride + columns.begin, count,
                  columns.size(), problem.output_stride);
    }
    fetched_floats += share;
  });
}

template <bool kPairs>
void multiply_rows(const Gemm& problem, Range rows, Range panels) {
  const Range sums{0, ceil_div(problem.size_k, kSumLength)};
  const std::int64_t k_parts = std::max<std::int64_t>(ceil_div(problem.size_k, kMaxDepth), 1);
  const std::int64_t panel_floats = ceil_div(problem.size_k, k_parts) * kPanelWidth;
  const std::int64_t budget = rows.size() <= kFewRows ? kBlockFloats / 4 : kBlockFloats;
  const std::int64_t step = std::max<std::int64_t>(budget / std::max(panel_floats, kPanelWidth), 1);
  const auto block_at = [&](const float* matrix, std::int64_t panel, std::int64_t part) {
    const auto [first, end] = sums.part(part, k_parts);
    return Block{matrix,
                 {panel, std::min(panel + step, panels.end)},
                 {first * kSumLength, std::min(end * kSumLength, problem.size_k)}};
  };

  for (std::int64_t panel = panels.begin; panel < panels.end; panel += step) {
    for (std::int64_t part = 0; part < k_parts; ++part) {
      const Block block = block_at(problem.right, panel, part);
      Block next = block;
      if (part + 1 < k_parts) {
        next = block_at(problem.right, panel, part + 1);
      } else if (panel + step < panels.end) {
        next = block_at(problem.right, panel + step, 0);
      } else if (problem.upcoming != nullptr) {
        next = block_at(problem.upcoming, panels.begin, 0);
      }
      multiply_block<kPairs>(problem, rows, block, next);
    }
  }
}

/// With very few rows the time goes in reading the weights, and a core reads several streams up to
/// twice as fast as one. So this takes `Panels` panels at once, and returns those that are left.
template <bool kPairs, int Rows, int Panels>
Range multiply_few_rows(const Gemm& problem, std::int64_t row, Range panels) {
  constexpr std::int64_t kWidth = Panels * kPanelWidth;
  const float* const bias = problem.epilogue.bias;
  const float* const residual = problem.epilogue.residual;
  const std::int64_t end = std::min(panels.end * kPanelWidth, problem.columns);
  std::int64_t column = panels.begin * kPanelWidth;
  for (; column + kWidth <= end; column += kWidth) {
    const std::int64_t offset = row * problem.output_stride + column;
    MultiplyTile<kPairs, Rows, Panels * kTileVectors>::run(
        {.left = problem.left + row * problem.left_stride,
         .left_stride = problem.left_stride,
         .right = problem.right + column * problem.size_k,
         .size_k = problem.size_k,
         .sum_length = problem.short_sums ? kShortSumLength : kSumLength,
         .output = problem.output + offset,
         .output_stride = problem.output_stride,
         .bias = bias != nullptr ? bias + column : nullptr,
         .residual = residual != nullptr ? residual + offset : nullptr});
    finish_sums(problem.epilogue, problem.output + offset, Rows, kWidth, problem.output_stride);
  }
  return {column / kPanelWidth, panels.end};
}

/// With `kPairs`, each float of both operands holds two bf16 that follow each other along K.
template <bool kPairs>
void multiply_blocks(const Gemm& problem, Range rows, Range panels) {
  if (rows.size() == 1) panels = multiply_few_rows<kPairs, 1, 4>(problem, rows.begin, panels);
  if (rows.size() == 1) panels = multiply_few_rows<kPairs, 1, 2>(problem, rows.begin, panels);
  if (rows.size() == 2) panels = multiply_few_rows<kPairs, 2, 2>(problem, rows.begin, panels);
  if (rows.size() == 3) panels = multiply_few_rows<kPairs, 3, 2>(problem, rows.begin, panels);
  const std::int64_t parts = ceil_div(rows.size(), kMaxRows);
  for (std::int64_t part = 0; part < parts; ++part) {
    multiply_rows<kPairs>(problem, rows.part(part, parts), panels);
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
