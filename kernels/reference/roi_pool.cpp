// Pooling regions of interest. Along each axis a bin has a list of weighted pixels, and it combines
// every pair of those.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>

#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

enum class Mode : std::uint8_t { average, weighted_max, max };

/// Channels that go through a bin's taps together.
constexpr std::int64_t kChannels = 8;

template <class Real>
struct Bin {
  struct Tap {
    std::int64_t pixel;
    Real weight;
  };

  /// Samples come in order, so the taps of one pixel are at most two apart.
  void accumulate(Tap tap) {
    for (Tap& earlier : taps | std::views::reverse | std::views::take(2)) {
      if (earlier.pixel != tap.pixel) continue;
      earlier.weight += tap.weight;
      return;
    }
    taps.push_back(tap);
  }

  std::vector<Tap> taps;
  /// Whether a sample lies outside the image, and so counts as 0.
  bool leaves_image = false;
};

/// The bins along one axis. Their edges are computed in the tensors' own type, since its rounding
/// decides how many samples a bin gets.
template <class Real>
class Axis {
 public:
  Axis(const ir::Attrs& attrs, Mode mode, std::int64_t size, std::int64_t count)
      : bins(count),
        mode_(mode),
        size_(static_cast<Real>(size)),
        last_(size - 1),
        scale_(static_cast<Real>(attrs.real("scale"))),
        samples_(attrs.flag("samples") ? attrs.integer("samples") : 0),
        centred_(attrs.flag("centred")) {}

  void place(Real first, Real last) {
    const Real offset = centred_ ? 0.5 : 0;
    const Real start = mode_ == Mode::max ? std::round(first * scale_) : first * scale_ - offset;
    Real extent = (mode_ == Mode::max ? std::round(last * scale_) : last * scale_ - offset) - start;
    if (mode_ == Mode::max) extent += 1;
    if (!centred_) extent = std::max<Real>(extent, 1);
    const Real width = extent / static_cast<Real>(bins.size());
    Real number = 0;
    for (Bin<Real>& bin : bins) {
      bin.taps.clear();
      if (mode_ == Mode::max) {
        cover(bin, std::floor(number * width) + start, std::ceil((number + 1) * width) + start);
      } else {
        sample(bin, start + number * width, width);
      }
      ++number;
    }
  }

  std::vector<Bin<Real>> bins;

 private:
  /// NaN gives 0.
  static std::int64_t whole(Real x, Real most) {
    return x > 0 ? static_cast<std::int64_t>(std::min(x, most)) : 0;
  }

  void cover(Bin<Real>& bin, Real first, Real end) const {
    const std::int64_t stop = std::min(whole(end, size_), last_ + 1);
    for (std::int64_t pixel = whole(first, size_); pixel < stop; ++pixel) {
      bin.taps.push_back({pixel, 1});
    }
  }

  void sample(Bin<Real>& bin, Real start, Real width) const {
    const std::int64_t count = samples_ > 0 ? samples_ : whole(std::ceil(width), 0x1p40);
    const auto at = [&](std::int64_t k) {
      return start + (static_cast<Real>(k) + Real{0.5}) * width / static_cast<Real>(count);
    };
    // A box may be far larger than the image, so the samples within that are searched for.
    const auto all = std::views::iota(std::int64_t{0}, count);
    const auto count_while = [&](const auto& test) {
      return std::ranges::partition_point(all, test, at) - all.begin();
    };
    const auto first = count_while([&](Real x) { return width < 0 ? x > size_ : x < -1; });
    const auto end = count_while([&](Real x) { return width < 0 ? x >= -1 : x <= size_; });
    bin.leaves_image = end - first < count;
    for (auto k = static_cast<std::int64_t>(first); k < end; ++k) {
      const Real x = std::clamp<Real>(at(k), 0, size_ - 1);
      const std::int64_t low = std::min(whole(x, size_), last_);
      const std::int64_t high = std::min(low + 1, last_);
      const Real share = x - static_cast<Real>(low);
      if (mode_ == Mode::average) {
        bin.accumulate({low, (1 - share) / static_cast<Real>(count)});
        bin.accumulate({high, share / static_cast<Real>(count)});
      } else if (k == first || at(k) != at(k - 1)) {
        // In a huge box, thousands of samples round to one place.
        bin.taps.insert(bin.taps.end(), {{low, 1 - share}, {high, share}});
      }
    }
  }

  Mode mode_;
  Real size_;
  /// Exact, where `size_` is rounded.
  std::int64_t last_;
  Real scale_;
  std::int64_t samples_;
  bool centred_;
};

template <class Real, bool kSums>
std::array<Real, kChannels> combine(const std::array<const Real*, kChannels>& planes,
                                    std::int64_t width, const Bin<Real>& down,
                                    const Bin<Real>& across) {
  const bool has_zero =
      kSums || down.leaves_image || across.leaves_image || down.taps.empty() || across.taps.empty();
  std::array<Real, kChannels> totals;
  totals.fill(has_zero ? 0 : -std::numeric_limits<Real>::infinity());
  for (const auto& [row, row_weight] : down.taps) {
    for (const auto& [column, column_weight] : across.taps) {
      const Real weight = row_weight * column_weight;
      for (std::int64_t c = 0; c < kChannels; ++c) {
        const Real term = weight * planes[c][row * width + column];
        const Real larger = term > totals[c] || std::isnan(term) ? term : totals[c];
        totals[c] = kSums ? totals[c] + term : larger;
      }
    }
  }
  return totals;
}

template <class Real>
void pool_regions(const ir::Call& call, const Checkpoint& checkpoint) {
  const auto* x = static_cast<const Real*>(call.inputs[0].data);
  const auto* boxes = static_cast<const Real*>(call.inputs[1].data);
  auto* y = static_cast<Real*>(call.output.data);
  const std::string& name = call.attrs.text("mode");
  const Mode mode = name == "average" ? Mode::average
                    : name == "max"   ? Mode::max
                                      : Mode::weighted_max;
  const auto pool = mode == Mode::average ? combine<Real, true> : combine<Real, false>;
  const Extents in = call.inputs[0].extents;
  const Extents out = call.output.extents;
  const std::int64_t channels = in[1];
  const std::int64_t bins = out[2] * out[3];
  Axis<Real> rows(call.attrs, mode, in[2], out[2]);
  Axis<Real> columns(call.attrs, mode, in[3], out[3]);
  for (const std::int64_t image : checked_indices(call.inputs[2], in[0])) {
    rows.place(boxes[1], boxes[3]);
    columns.place(boxes[0], boxes[2]);
    for (std::int64_t first = 0; first < channels; first += kChannels) {
      const std::int64_t count = std::min(kChannels, channels - first);
      std::array<const Real*, kChannels> planes;
      for (std::int64_t c = 0; c < kChannels; ++c) {
        planes[c] = x + (image * channels + first + std::min(c, count - 1)) * in[2] * in[3];
      }
      Real* to = y + first * bins;
      for (const Bin<Real>& down : rows.bins) {
        checkpoint();
        for (const Bin<Real>& across : columns.bins) {
          const auto totals = pool(planes, in[3], down, across);
          for (std::int64_t c = 0; c < count; ++c) to[c * bins] = totals[c];
          ++to;
        }
      }
    }
    boxes += 4;
    y += channels * bins;
  }
}

}  // namespace

void roi_pool(const ir::Call& call, const Checkpoint& checkpoint) {
  call.output.dtype == ir::DType::f32 ? pool_regions<float>(call, checkpoint)
                                      : pool_regions<double>(call, checkpoint);
}

}  // namespace plait::reference
