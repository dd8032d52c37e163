// The block of a matmul that is held in registers.

#if defined(PLAIT_KERNELS_CPU_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_CPU_TILE_INL_H
#undef PLAIT_KERNELS_CPU_TILE_INL_H
#else
#define PLAIT_KERNELS_CPU_TILE_INL_H
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/cpu/range.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

// The sums, one row of the right operand and one broadcast fill AVX2's 16 registers, or 29 of the
// 32 that AVX-512 and NEON have. The portable target takes the wide tile although it spills: that
// way the tests run both shapes on every x86 machine.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr std::int64_t kPanelWidth = kTileVectors * kLanes;

/// With `kPairs`, each lane of `left` and `right` holds two bf16, and both products are added.
template <bool kPairs>
HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector sum) {
  const hn::Repartition<hwy::bfloat16_t, Floats> tag;
  if constexpr (!kPairs) {
    return hn::MulAdd(left, right, sum);
  } else if constexpr (HWY_NATIVE_DOT_BF16) {
    Vector unused = zero();
    return hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(tag, left), hn::BitCast(tag, right),
                                         sum, unused);
  } else {
    return hn::Add(
        sum, hn::WidenMulPairwiseAdd(kFloats, hn::BitCast(tag, left), hn::BitCast(tag, right)));
  }
}

/// `Rows` × `Vectors` running sums. Each is one chain of multiply-adds in the order of the calls,
/// so its value does not depend on the tile's shape or on its place in the tile.
template <int Rows, int Vectors>
struct Tile {
  Vector sums[Rows][Vectors];

  /// Calls `body(sum, row, column)`, unrolled, so that the sums stay in registers.
  template <typename Body>
  HWY_INLINE void for_each(const Body& body) {
    HWY_UNROLL(8)
    for (int row = 0; row < Rows; ++row) {
      HWY_UNROLL(16)
      for (int i = 0; i < Vectors; ++i) body(sums[row][i], row, i * kLanes);
    }
  }

  /// Adds the outer product of a column, whose elements are `stride` apart, and a row. In a
  /// tile that is wider than a panel, the row's parts are `panel_stride` apart.
  template <bool kPairs = false>
  HWY_INLINE void add_product(const float* column, std::int64_t stride, const float* row,
                              std::int64_t panel_stride = 0) {
    add_product<kPairs>(column, lower_half(column, stride), stride, row, panel_stride);
  }

  /// Where the column's elements start that x86 cannot address from its top in one instruction.
  static HWY_INLINE const float* lower_half(const float* column, std::int64_t stride) {
    return Rows > 3 ? column + 3 * stride : column;
  }

  template <bool kPairs>
  HWY_INLINE void add_product(const float* column, const float* lower, std::int64_t stride,
                              const float* row, std::int64_t panel_stride = 0) {
    Vector right[Vectors];
    HWY_UNROLL(16)
    for (int i = 0; i < Vectors; ++i) {
      right[i] = load(row + i / kTileVectors * panel_stride + i % kTileVectors * kLanes);
    }
    HWY_UNROLL(8)
    for (int r = 0; r < Rows; ++r) {
      const Vector left = splat((r < 3 ? column : lower)[r % 3 * stride]);
      HWY_UNROLL(16)
      for (int i = 0; i < Vectors; ++i)
        sums[r][i] = multiply_add<kPairs>(left, right[i], sums[r][i]);
    }
  }
};

/// Calls `body(first, count)` for tiles that cover `rows` rows. Their heights are even: a last tile
/// of one or two rows would have too few sums to keep the multipliers busy.
template <typename Body>
HWY_INLINE void for_each_tile(std::int64_t rows, const Body& body) {
  const std::int64_t tiles = ceil_div(rows, kTileRows);
  if (tiles == 0) return;
  const std::int64_t height = rows / tiles;
  const std::int64_t tall_rows = rows % tiles * (height + 1);
  for (std::int64_t first = 0; first < rows;) {
    const std::int64_t count = first < tall_rows ? height + 1 : height;
    body(first, count);
    first += count;
  }
}

/// Calls `Routine<rows, vectors>::run(arguments)` for a shape that is known at run time only.
template <template <int, int> class Routine, typename Arguments>
HWY_INLINE void run_tile(std::int64_t rows, std::int64_t vectors, const Arguments& arguments) {
  static constexpr auto kRoutines = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&Routine<I / kTileVectors + 1, I % kTileVectors + 1>::run...};
  }(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  kRoutines[static_cast<std::size_t>((rows - 1) * kTileVectors + vectors - 1)](arguments);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
