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
        pixels(base::element_count(spatial)) {}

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

/// An element of a window that lies on the input: its place in the window, and the input's pixel.
struct Tap {
  std::int64_t place;
  std::int64_t pixel;
};

class Windows {
 public:
  /// Throws if the window's size overflows.
  Windows(const ir::Call& call, Extents window)
      : Windows(call, window, call.inputs[0].extents, call.output.extents) {}
  Windows(const ir::Call& call, Extents window, Extents images, Extents results)
      : in(images, call.attrs),
        out(results, call.attrs),
        places(base::element_count(window)),
        window_(window.begin(), window.end()),
        strides_(call.attrs.integers("strides")),
        dilations_(call.attrs.integers("dilations")),
        before_(call.attrs.integers("pads_before")),
        after_(call.attrs.integers("pads_after")),
        out_strides_(dense_strides(out.spatial)) {}

  /// The taps of an output pixel's window, in order. The padding, however wide, costs nothing.
  std::vector<Tap> taps(std::int64_t pixel) const {
    std::vector<Tap> result{{0, 0}};
    for (std::size_t axis = 0; axis < window_.size(); ++axis) {
      const std::int64_t start = origin(pixel, axis);
      const std::int64_t first = places_before(0, pixel, axis);
      const std::int64_t end = places_before(in.spatial[axis], pixel, axis);
      std::vector<Tap> longer;
      for (const Tap& tap : result) {
        for (std::int64_t place = first; place < end; ++place) {
          longer.push_back({tap.place * window_[axis] + place,
                            tap.pixel * in.spatial[axis] + start + place * dilations_[axis]});
        }
      }
      result = std::move(longer);
    }
    return result;
  }

  /// How much of the window lies on the input or its padding. Only ceil_mode reaches past that.
  std::int64_t padded_size(std::int64_t pixel) const {
    std::int64_t size = 1;
    for (std::size_t axis = 0; axis < window_.size(); ++axis) {
      size *= places_before(in.spatial[axis] + after_[axis], pixel, axis);
    }
    return size;
  }

  const Images in;
  const Images out;
  const std::int64_t places;

 private:
  /// The input coordinate of the window's first place; negative in the padding.
  std::int64_t origin(std::int64_t pixel, std::size_t axis) const {
    return pixel / out_strides_[axis] % out.spatial[axis] * strides_[axis] - before_[axis];
  }

  std::int64_t places_before(std::int64_t coordinate, std::int64_t pixel, std::size_t axis) const {
    const std::int64_t distance = coordinate - origin(pixel, axis);
    return distance <= 0 ? 0 : std::min((distance - 1) / dilations_[axis] + 1, window_[axis]);
  }

  Integers window_;
  Integers strides_;
  Integers dilations_;
  Integers before_;
  Integers after_;
  Integers out_strides_;
};

/// One group of a convolution, as a product of [pixels, K] patches and [K, filters]
/// weights.
void convolve_group(const ir::Call& call, const Windows& windows, std::int64_t group,
                    const std::vector<double>& x, std::vector<double>& y,
                    const Checkpoint& checkpoint) {
  const ir::ConstView& w = call.inputs[1];
  const std::int64_t filters = w.extents[0] / call.attrs.integer("groups");
  const std::int64_t channels = w.extents[1];
  const std::int64_t size_k = base::element_count(w.extents.subspan(1));
  std::vector<double> weights(size_k * filters);
  for (std::int64_t k = 0; k < size_k; ++k) {
    load(w, group * filters * size_k + k, size_k, std::span(weights).subspan(k * filters, filters));
  }
  std::vector<double> bias(filters);
  if (call.inputs.size() == 3) load<double>(call.inputs[2], group * filters, 1, bias);

  const std::int64_t pixels = windows.out.pixels;
  const std::int64_t rows = windows.out.count * pixels;
  std::vector<double> patches;
  std::vector<double> sums;
  for (std::int64_t first = 0; first < rows; first += kRowBlock) {
    checkpoint();
    const std::int64_t end = std::min(first + kRowBlock, rows);
    patches.assign((end - first) * size_k, 0);
    sums.clear();
    for (std::int64_t row = first; row < end; ++row) {
      const std::vector<Tap> taps = windows.taps(row % pixels);
      for (std::int64_t c = 0; c < channels; ++c) {
        double* patch = patches.data() + (row - first) * size_k + c * windows.places;
        for (const Tap& tap : taps) {
          patch[tap.place] = x[windows.in.at(row / pixels, group * channels + c, tap.pixel)];
        }
      }
      sums.insert(sums.end(), bias.begin(), bias.end());
    }
    multiply_add(patches.data(), weights.data(), sums.data(), end - first, size_k, filters);
    auto sum = sums.begin();
    for (std::int64_t row = first; row < end; ++row) {
      for (std::int64_t f = group * filters; f < (group + 1) * filters; ++f) {
        y[windows.out.at(row / pixels, f, row % pixels)] = *sum++;
      }
    }
  }
}

template <class Wide>
void pool_as(const ir::Call& call, const Checkpoint& checkpoint) {
  const Windows windows(call, call.attrs.integers("window"));
  const bool average = call.op == ir::Op::avg_pool;
  const bool count_pads = call.attrs.flag("count_pads");
  const Wide identity = average ? 0 : extreme<Wide>(call.output.dtype, -1);
  const std::vector<Wide> x = load_all<Wide>(call.inputs[0]);
  std::vector<Wide> y(base::element_count(call.output.extents));
  for (std::int64_t pixel = 0; pixel < windows.out.pixels; ++pixel) {
    checkpoint();
    const std::vector<Tap> taps = windows.taps(pixel);
    const auto counted =
        static_cast<Wide>(count_pads ? windows.padded_size(pixel) : std::ssize(taps));
    for (std::int64_t image = 0; image < windows.out.count; ++image) {
      for (std::int64_t channel = 0; channel < windows.out.channels; ++channel) {
        Wide total = identity;
        for (const Tap& tap : taps) {
          const Wide value = x[windows.in.at(image, channel, tap.pixel)];
          total = average ? plus(total, value) : larger(total, value);
        }
        y[windows.out.at(image, channel, pixel)] = average ? quotient(total, counted) : total;
      }
    }
  }
  store<Wide>(y, call.output);
}

template <class Wide>
void find_maxima(const ir::Call& call, const Checkpoint& checkpoint) {
  const Windows windows(call, call.attrs.integers("window"));
  const std::vector<Wide> x = load_all<Wide>(call.inputs[0]);
  auto* y = static_cast<std::int64_t*>(call.output.data);
  for (std::int64_t pixel = 0; pixel < windows.out.pixels; ++pixel) {
    const std::vector<Tap> taps = windows.taps(pixel);
    checkpoint();
    for (std::int64_t plane = 0; plane < windows.out.count * windows.out.channels; ++plane) {
      const std::int64_t start = plane * windows.in.pixels;
      std::int64_t best = start + (taps.empty() ? windows.in.pixels - 1 : taps[0].pixel);
      for (const Tap& tap : taps) {
        const Wide value = x[start + tap.pixel];
        if (!is_nan(x[best]) && (value > x[best] || is_nan(value))) best = start + tap.pixel;
      }
      y[plane * windows.out.pixels + pixel] = best;
    }
  }
}

template <class Wide>
void add_columns(const ir::Call& call) {
  const Integers window = call.attrs.integers("window");
  const auto setting = [&](const char* name, std::size_t i) {
    return call.attrs.integers(name)[i];
  };
  Integers counts(call.output.extents.begin(), call.output.extents.end());
  for (std::size_t i = 0; i < window.size(); ++i) {
    const std::int64_t padded =
        setting("pads_before", i) + counts[2 + i] + setting("pads_after", i);
    counts[2 + i] =
        (padded - (window[i] - 1) * setting("dilations", i) - 1) / setting("strides", i) + 1;
  }
  const Windows windows(call, window, call.output.extents, counts);
  const std::vector<Wide> x = load_all<Wide>(call.inputs[0]);
  std::vector<Wide> y(base::element_count(call.output.extents));
  for (std::int64_t pixel = 0; pixel < windows.out.pixels; ++pixel) {
    for (const Tap& tap : windows.taps(pixel)) {
      for (std::int64_t plane = 0; plane < counts[0] * counts[1]; ++plane) {
        Wide& sum = y[plane * windows.in.pixels + tap.pixel];
        sum = plus(sum, x[(plane * windows.places + tap.place) * windows.out.pixels + pixel]);
      }
    }
  }
  store<Wide>(y, call.output);
}

}  // namespace

void max_pool_indices(const ir::Call& call, const Checkpoint& checkpoint) {
  with_wide_type(call.inputs[0].dtype, [&]<class Wide>() { find_maxima<Wide>(call, checkpoint); });
}

void col2im(const ir::Call& call) {
  with_wide_type(call.output.dtype, [&]<class Wide>() { add_columns<Wide>(call); });
}

void conv(const ir::Call& call, const Checkpoint& checkpoint) {
  const Windows windows(call, call.inputs[1].extents.subspan(2));
  const std::vector<double> x = load_all<double>(call.inputs[0]);
  std::vector<double> y(base::element_count(call.output.extents));
  for (std::int64_t group = 0; group < call.attrs.integer("groups"); ++group) {
    convolve_group(call, windows, group, x, y, checkpoint);
  }
  store<double>(y, call.output);
}

void pool(const ir::Call& call, const Checkpoint& checkpoint) {
  with_wide_type(call.output.dtype, [&]<class Wide>() { pool_as<Wide>(call, checkpoint); });
}

}  // namespace plait::reference
