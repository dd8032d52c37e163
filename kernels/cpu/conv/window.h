#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/range.h"

namespace plait::cpu {

/// How a window slides along one axis of an image.
struct WindowAxis {
  std::int64_t input = 1;   ///< The image's extent.
  std::int64_t output = 1;  ///< The number of windows.
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  /// Where a tap of a window falls in the image. It is out of range in the padding.
  [[nodiscard]] constexpr std::int64_t position(std::int64_t window, std::int64_t tap) const {
    return window * stride + tap * dilation - pad_before;
  }

  /// The taps of a window that fall on `positions`.
  [[nodiscard]] constexpr Range taps_on(std::int64_t window, Range positions) const {
    const auto taps_before = [&](std::int64_t limit) {
      const std::int64_t distance = limit - position(window, 0);
      return std::clamp<std::int64_t>(dilation == 1 ? distance : ceil_div(distance, dilation), 0,
                                      taps);
    };
    return {taps_before(positions.begin), taps_before(positions.end)};
  }

  [[nodiscard]] constexpr Range taps_inside(std::int64_t window) const {
    return taps_on(window, {0, input});
  }

  /// How many fall on the image or its padding.
  [[nodiscard]] constexpr std::int64_t padded_taps(std::int64_t window) const {
    return taps_on(window, {-pad_before, input + pad_after}).size();
  }
};

/// Windows over a batch of channels-last images: [batch, height, width, channels]. The output's
/// pixels are numbered through the whole batch.
struct Windows {
  WindowAxis height;
  WindowAxis width;
  std::int64_t channels = 0;

  /// Calls `body(image, y, x)` for each pixel, where `image` is the offset of its input image.
  template <typename Body>
  void for_each(Range pixels, const Body& body) const {
    if (pixels.size() == 0) return;
    const std::int64_t image_size = height.input * width.input * channels;
    std::int64_t x = pixels.begin % width.output;
    std::int64_t y = pixels.begin / width.output % height.output;
    std::int64_t image = pixels.begin / width.output / height.output * image_size;
    for (std::int64_t left = pixels.size(); left > 0; --left) {
      body(image, y, x);
      if (++x < width.output) continue;
      x = 0;
      if (++y < height.output) continue;
      y = 0;
      image += image_size;
    }
  }

  /// The offset in an image of the pixel under a tap of the window at `y`, `x`.
  [[nodiscard]] constexpr std::int64_t offset(std::int64_t y, std::int64_t x, std::int64_t tap_y,
                                              std::int64_t tap_x) const {
    return (height.position(y, tap_y) * width.input + width.position(x, tap_x)) * channels;
  }

  [[nodiscard]] constexpr std::int64_t patch_size() const {
    return height.taps * width.taps * channels;
  }
};

}  // namespace plait::cpu
