// Convolution and pooling.
#include <algorithm>

#include "kernels/reference/arithmetic.h"
#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/matrix.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

/// A tensor as images of channels and pixels, in either layout.
struct Images {
  Images(Extents extents, const ir::Attrs& attrs)
      : channels_last(attrs.flag("channels_last")),
        count(extents[0]),
        channels(channels_last ? extents.back() : extents[1]),
        spatial(extents.subspan(channels_last ? 1 : 2, extents.size() - 2)),
        pixels(ir::element_count(spatial)) {}

  std::int64_t at(std::int64_t image, std::int64_t channel, std::int64_t pixel) const {
    return channels_last ? (image * pixels + pixel) * channels + channel
                         : (image * channels + channel) * pixels + pixel;
  }

  bool channels_last;
  std::int64_t count;
  std::int64_t channels;
  Extents spatial;
  std::int64_t pixels;
};

constexpr std::int64_t kPadding = -1;
/// Where only a window that ceil_mode adds can reach.
constexpr std::int64_t kPastPadding = -2;

class Windows {
 public:
  Windows(const ir::Call& call, Extents window)
      : in(call.inputs[0].extents, call.attrs),
        out(call.output.extents, call.attrs),
        window_(window.begin(), window.end()),
        strides_(call.attrs.integers("strides")),
        dilations_(call.attrs.integers("dilations")),
        before_(call.attrs.integers("pads_before")),
        after_(call.attrs.integers("pads_after")),
        out_strides_(dense_strides(out.spatial)) {}

  /// For each place in an output pixel's window: the input pixel, `kPadding` or `kPastPadding`.
  Integers taps(std::int64_t pixel) const {
    Integers result;
    Integers place(window_.size());
    do {
      result.push_back(tap(pixel, place));
    } while (next_index(place, window_));
    return result;
  }

  const Images in;
  const Images out;

 private:
  std::int64_t tap(std::int64_t pixel, const Integers& place) const {
    std::int64_t source = 0;
    bool inside = true;
    for (std::size_t i = 0; i < place.size(); ++i) {
      const std::int64_t start = pixel / out_strides_[i] % out.spatial[i] * strides_[i];
      const std::int64_t at = start - before_[i] + place[i] * dilations_[i];
      if (at >= in.spatial[i] + after_[i]) return kPastPadding;
      inside = inside && at >= 0 && at < in.spatial[i];
      if (inside) source = source * in.spatial[i] + at;
    }
    return inside ? source : kPadding;
  }

  Integers window_;
  Integers strides_;
  Integers dilations_;
  Integers before_;
  Integers after_;
  Integers out_strides_;
};

/// One group of a convolution, as a product of [pixels, depth] patches and [depth, filters]
/// weights.
void convolve_group(const ir::Call& call, const Windows& windows, std::int64_t group,
                    const std::vector<double>& x, std::vector<double>& y) {
  const ir::ConstView& w = call.inputs[1];
  const std::int64_t filters = w.extents[0] / call.attrs.integer("groups");
  const std::int64_t channels = w.extents[1];
  const std::int64_t depth = ir::element_count(w.extents.subspan(1));
  std::vector<double> weights(depth * filters);
  for (std::int64_t k = 0; k < depth; ++k) {
    load(w, group * filters * depth + k, depth, std::span(weights).subspan(k * filters, filters));
  }
  std::vector<double> bias(filters);
  if (call.inputs.size() == 3) load<double>(call.inputs[2], group * filters, 1, bias);

  const std::int64_t pixels = windows.out.pixels;
  const std::int64_t rows = windows.out.count * pixels;
  std::vector<double> patches(kRowBlock * depth);
  std::vector<double> sums;
  for (std::int64_t first = 0; first < rows; first += kRowBlock) {
    const std::int64_t end = std::min(first + kRowBlock, rows);
    auto patch = patches.begin();
    sums.clear();
    for (std::int64_t row = first; row < end; ++row) {
      const Integers taps = windows.taps(row % pixels);
      const std::int64_t image = row / pixels;
      for (std::int64_t c = group * channels; c < (group + 1) * channels; ++c) {
        for (const std::int64_t tap : taps)
          *patch++ = tap < 0 ? 0 : x[windows.in.at(image, c, tap)];
      }
      sums.insert(sums.end(), bias.begin(), bias.end());
    }
    multiply_add(patches.data(), weights.data(), sums.data(), end - first, depth, filters);
    auto sum = sums.begin();
    for (std::int64_t row = first; row < end; ++row) {
      for (std::int64_t f = group * filters; f < (group + 1) * filters; ++f) {
        y[windows.out.at(row / pixels, f, row % pixels)] = *sum++;
      }
    }
  }
}

template <class Wide>
void pool_as(const ir::Call& call) {
  const Windows windows(call, call.attrs.integers("window"));
  const bool average = call.op == ir::Op::avg_pool;
  const std::int64_t least_counted = call.attrs.flag("count_pads") ? kPadding : 0;
  const Wide identity = average ? 0 : extreme<Wide>(call.output.dtype, -1);
  const std::vector<Wide> x = load_all<Wide>(call.inputs[0]);
  std::vector<Wide> y(ir::element_count(call.output.extents));
  for (std::int64_t pixel = 0; pixel < windows.out.pixels; ++pixel) {
    Integers taps = windows.taps(pixel);
    const auto counted = static_cast<Wide>(
        std::ranges::count_if(taps, [&](std::int64_t tap) { return tap >= least_counted; }));
    std::erase_if(taps, [](std::int64_t tap) { return tap < 0; });
    for (std::int64_t image = 0; image < windows.out.count; ++image) {
      for (std::int64_t channel = 0; channel < windows.out.channels; ++channel) {
        Wide total = identity;
        for (const std::int64_t tap : taps) {
          const Wide value = x[windows.in.at(image, channel, tap)];
          total = average ? plus(total, value) : larger(total, value);
        }
        y[windows.out.at(image, channel, pixel)] = average ? quotient(total, counted) : total;
      }
    }
  }
  store<Wide>(y, call.output);
}

}  // namespace

void conv(const ir::Call& call) {
  const Windows windows(call, call.inputs[1].extents.subspan(2));
  const std::vector<double> x = load_all<double>(call.inputs[0]);
  std::vector<double> y(ir::element_count(call.output.extents));
  for (std::int64_t group = 0; group < call.attrs.integer("groups"); ++group) {
    convolve_group(call, windows, group, x, y);
  }
  store<double>(y, call.output);
}

void pool(const ir::Call& call) {
  with_wide_type(call.output.dtype, [&]<class Wide>() { pool_as<Wide>(call); });
}

}  // namespace plait::reference
