// Defines what im2col.h declares. dispatch_windows.cpp reads this file once for each target.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/conv/im2col.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Copies a run of at least `kPiece` bytes. Its last piece may overlap the one before.
template <std::int64_t kPiece>
HWY_INLINE void copy_run(const std::byte* from, std::int64_t bytes, std::byte* to) {
  HWY_UNROLL(1)
  for (std::int64_t i = 0; i + kPiece < bytes; i += kPiece) {
    std::memcpy(to + i, from + i, kPiece);
    // Or the compiler would make a call of the loop, which takes longer than a short run.
    asm("");
  }
  std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
}

/// All sizes count bytes.
struct Patches {
  Windows windows;
  Range channels;
  std::int64_t row_stride = 0;
  std::byte padding{};
};

template <std::int64_t kPiece>
void gather_in_pieces(const Patches& patches, const std::byte* input, Range pixels,
                      std::byte* rows) {
  const auto [windows, channels, row_stride, padding] = patches;
  const WindowAxis& width = windows.width;
  const bool adjacent = width.dilation == 1 && channels.size() == windows.channels;
  const std::int64_t line_bytes = width.taps * channels.size();
  const std::int64_t run = adjacent ? line_bytes : channels.size();
  const std::int64_t step_x = width.dilation * windows.channels;
  const std::int64_t step_y = windows.height.dilation * width.input * windows.channels;
  for_each_line(width.output, pixels, [&](std::int64_t line, Range columns) HWY_ATTR {
    const std::int64_t y = line % windows.height.output;
    const Range down = windows.height.taps_inside(y);
    const std::int64_t image =
        line / windows.height.output * windows.height.input * width.input * windows.channels;
    for (std::int64_t x = columns.begin; x < columns.end; ++x, rows += row_stride) {
      const std::int64_t corner = image + windows.offset(y, x, 0, 0) + channels.begin;
      const bool is_inside =
          width.position(x, 0) >= 0 && width.position(x, width.taps - 1) < width.input;
      if (!is_inside || down.size() < windows.height.taps)
        std::fill_n(rows, windows.height.taps * line_bytes, padding);
      for (std::int64_t i = down.begin; is_inside && i < down.end; ++i) {
        for (std::int64_t at = 0, from = corner + i * step_y; at < line_bytes;
             at += run, from += step_x) {
          copy_run<kPiece>(input + from, run, rows + i * line_bytes + at);
        }
      }
      if (is_inside) continue;
      const Range across = width.taps_inside(x);
      const std::int64_t taps_per_run = adjacent ? across.size() : 1;
      for (std::int64_t i = down.begin; i < down.end; ++i) {
        for (std::int64_t j = across.begin; j < across.end; j += taps_per_run) {
          std::memcpy(rows + i * line_bytes + j * channels.size(),
                      input + (corner + i * step_y + j * step_x), taps_per_run * channels.size());
        }
      }
    }
  });
}

void gather_rows(const Windows& windows, const void* input, Range pixels, Range channels,
                 const RowFormat& format, void* rows) {
  const std::int64_t size = format.element_bytes;
  Patches patches{windows,
                  {channels.begin * size, channels.end * size},
                  format.stride * size,
                  std::byte{format.padding}};
  patches.windows.channels *= size;
  const bool adjacent = windows.width.dilation == 1 && channels.size() == windows.channels;
  const std::int64_t run = patches.channels.size() * (adjacent ? windows.width.taps : 1);
  if (run == 0) return;
  const auto gather = run >= 64   ? gather_in_pieces<64>
                      : run >= 32 ? gather_in_pieces<32>
                      : run >= 16 ? gather_in_pieces<16>
                      : run >= 8  ? gather_in_pieces<8>
                      : run >= 4  ? gather_in_pieces<4>
                                  : gather_in_pieces<1>;
  gather(patches, static_cast<const std::byte*>(input), pixels, static_cast<std::byte*>(rows));
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(gather_rows);

void im2col(const Windows& windows, const void* input, Range pixels, Range channels,
            const RowFormat& format, void* rows) {
  HWY_DYNAMIC_DISPATCH(gather_rows)(windows, input, pixels, channels, format, rows);
}

}  // namespace plait::cpu
#endif
