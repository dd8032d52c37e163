// Defines what planes.h declares. dispatch_loops.cpp reads this file once for each target.

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "kernels/cpu/conv/planes.h"
#include "kernels/cpu/elementwise/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// One line of windows.
struct Line {
  Line(const PlaneWindows& windows, std::int64_t number)
      : y(number % windows[1].output),
        z(number / windows[1].output % windows[0].output),
        plane(number / windows[1].output / windows[0].output) {}

  std::int64_t y;
  std::int64_t z;
  std::int64_t plane;
};

/// Where the taps of a line of windows lie on the image.
class Taps {
 public:
  explicit Taps(const PlaneWindows& windows) : windows_(windows) {
    const WindowAxis& width = windows[2];
    const Range columns{0, width.output};
    const auto windows_before = [&](std::int64_t distance) {
      return std::clamp(ceil_div(distance, width.stride), columns.begin, columns.end);
    };
    const std::int64_t end = width.taps_inside(columns.begin).end;
    for (std::int64_t tap = width.taps_inside(columns.end - 1).begin; tap < end; ++tap) {
      const std::int64_t start = width.position(0, tap);
      across_.push_back(
          {tap, start, {windows_before(-start), windows_before(width.input - start)}});
    }
  }

  /// Calls `visit(tap, row)` for the rows of the image under a line's windows, in order, with the
  /// first tap on each. `row` is the position of its first pixel, through all the planes.
  template <class Visit>
  HWY_INLINE void down(const Line& line, const Visit& visit) const {
    const auto& [depth, height, width] = windows_;
    const Range slices = depth.taps_inside(line.z);
    const Range rows = height.taps_inside(line.y);
    for (std::int64_t k = slices.begin; k < slices.end; ++k) {
      const std::int64_t slice = line.plane * depth.input + depth.position(line.z, k);
      for (std::int64_t i = rows.begin; i < rows.end; ++i) {
        visit((k * height.taps + i) * width.taps,
              (slice * height.input + height.position(line.y, i)) * width.input);
      }
    }
  }

  /// Calls `visit(tap, window, pixel)` for the taps on one row, in order.
  template <class Visit>
  HWY_INLINE void across(const Visit& visit) const {
    const std::int64_t stride = windows_[2].stride;
    for (const auto [tap, start, inside] : across_) {
      // The usual strides are spelt out, so that their loops are vectorised.
      if (stride == 1) {
        for (std::int64_t x = inside.begin; x < inside.end; ++x) visit(tap, x, start + x);
      } else if (stride == 2) {
        for (std::int64_t x = inside.begin; x < inside.end; ++x) visit(tap, x, start + 2 * x);
      } else {
        for (std::int64_t x = inside.begin; x < inside.end; ++x) visit(tap, x, start + stride * x);
      }
    }
  }

 private:
  struct Column {
    std::int64_t tap;
    std::int64_t start;
    Range inside;
  };

  PlaneWindows windows_;
  std::vector<Column> across_;
};

/// Combines the rows under a line's windows into `row`, and then the pixels along that.
template <float (*kCombine)(float, float)>
HWY_INLINE void pool_line(const Taps& taps, const Line& line, float identity, const float* input,
                          std::span<float> row, std::span<float> output) {
  float* pixels = row.data();
  float* to = output.data();
  std::ranges::fill(row, identity);
  std::ranges::fill(output, identity);
  taps.down(line, [=, width = std::ssize(row)](std::int64_t, std::int64_t start) HWY_ATTR {
    for (std::int64_t x = 0; x < width; ++x) pixels[x] = kCombine(pixels[x], input[start + x]);
  });
  taps.across(
      [=](std::int64_t, std::int64_t x, std::int64_t at) { to[x] = kCombine(to[x], pixels[at]); });
}

void pool_lines(Pooling pooling, const PlaneWindows& windows, const float* input, float* output,
                Range lines) {
  const WindowAxis width = windows[2];
  const auto counted = [&](const WindowAxis& axis, std::int64_t window) {
    return pooling == Pooling::average ? axis.taps_inside(window).size() : axis.padded_taps(window);
  };
  // These windows lie wholly on the image.
  Range whole{0, width.output};
  while (whole.size() > 0 && counted(width, whole.begin) < width.taps) ++whole.begin;
  while (whole.size() > 0 && counted(width, whole.end - 1) < width.taps) --whole.end;
  const Taps taps(windows);
  std::vector<float> row(width.input);
  for (std::int64_t number = lines.begin; number < lines.end; ++number) {
    const Line line(windows, number);
    const std::span<float> to(output + number * width.output, width.output);
    if (pooling == Pooling::max) {
      pool_line<larger<float>>(taps, line, -std::numeric_limits<float>::infinity(), input, row, to);
      continue;
    }
    pool_line<plus<float>>(taps, line, 0, input, row, to);
    const std::int64_t rows = counted(windows[0], line.z) * counted(windows[1], line.y);
    for (const Range edge : {Range{0, whole.begin}, Range{whole.end, width.output}}) {
      for (std::int64_t x = edge.begin; x < edge.end; ++x) {
        to[x] /= static_cast<float>(rows * counted(width, x));
      }
    }
    const auto size = static_cast<float>(rows * width.taps);
    for (std::int64_t x = whole.begin; x < whole.end; ++x) to[x] /= size;
  }
}

void find_line_maxima(const PlaneWindows& windows, const float* input, std::int64_t* output,
                      Range lines) {
  const std::int64_t width = windows[2].output;
  const std::int64_t pixels = windows[0].input * windows[1].input * windows[2].input;
  const Taps taps(windows);
  std::vector<float> values(width);
  for (std::int64_t number = lines.begin; number < lines.end; ++number) {
    const Line line(windows, number);
    std::int64_t* to = output + number * width;
    std::fill_n(to, width, -1);
    taps.down(line, [&](std::int64_t, std::int64_t row) HWY_ATTR {
      taps.across([=, best = values.data()](std::int64_t, std::int64_t x, std::int64_t at) {
        const float value = input[row + at];
        const float before = best[x];
        const std::int64_t place = to[x];
        const bool wins = place < 0 || (!(value <= before) && !std::isnan(before));
        to[x] = wins ? row + at : place;
        best[x] = wins ? value : before;
      });
    });
    std::replace(to, to + width, std::int64_t{-1}, (line.plane + 1) * pixels - 1);
  }
}

void add_plane_columns(const PlaneWindows& windows, const float* columns, float* images,
                       Range planes) {
  const auto [depth, height, width] = windows;
  const std::int64_t pixels = depth.input * height.input * width.input;
  const std::int64_t lines = depth.output * height.output;
  const std::int64_t count = lines * width.output;
  const Taps taps(windows);
  for (std::int64_t plane = planes.begin; plane < planes.end; ++plane) {
    std::fill_n(images + plane * pixels, pixels, 0);
    for (std::int64_t line = 0; line < lines; ++line) {
      const float* from =
          columns + plane * depth.taps * height.taps * width.taps * count + line * width.output;
      taps.down(Line(windows, plane * lines + line),
                [&](std::int64_t first, std::int64_t row) HWY_ATTR {
                  taps.across([=](std::int64_t tap, std::int64_t x, std::int64_t at) {
                    images[row + at] += from[(first + tap) * count + x];
                  });
                });
    }
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(pool_lines);
HWY_EXPORT(find_line_maxima);
HWY_EXPORT(add_plane_columns);

void pool_planes(Pooling pooling, const PlaneWindows& windows, const float* input, float* output,
                 Range lines) {
  HWY_DYNAMIC_DISPATCH(pool_lines)(pooling, windows, input, output, lines);
}

void find_maxima(const PlaneWindows& windows, const float* input, std::int64_t* output,
                 Range lines) {
  HWY_DYNAMIC_DISPATCH(find_line_maxima)(windows, input, output, lines);
}

void col2im(const PlaneWindows& windows, const float* columns, float* images, Range planes) {
  HWY_DYNAMIC_DISPATCH(add_plane_columns)(windows, columns, images, planes);
}

}  // namespace plait::cpu
#endif
