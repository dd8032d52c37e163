#include "kernels/cpu/movement/resample.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <type_traits>
#include <vector>

namespace plait::cpu {
namespace {

std::int64_t source_of(const ResampledAxis& axis, std::int64_t place) {
  if (axis.indices == nullptr) return place;
  return std::clamp<std::int64_t>(axis.indices[place], 0, axis.input - 1);
}

template <class T>
void pick_items(const Resampling& resampling, const void* input, void* output, Range items) {
  const auto [outer, axis, item] = resampling;
  T* to = static_cast<T*>(output) + items.begin * item;
  const T* whole_before = nullptr;
  for_each_line(axis.output, items, [&](std::int64_t line, Range columns) {
    const T* from = static_cast<const T*>(input);
    std::int64_t stride = axis.input * item;
    for (const ResampledAxis& above : outer | std::views::reverse) {
      from += source_of(above, line % above.output) * stride;
      line /= above.output;
      stride *= above.input;
    }
    if (from == whole_before) {
      std::copy_n(to - axis.output * item, columns.size() * item, to);
    } else if (item == 1) {
      for (std::int64_t i = 0; i < columns.size(); ++i)
        to[i] = from[source_of(axis, columns.begin + i)];
    } else {
      for (std::int64_t i = 0; i < columns.size(); ++i) {
        std::copy_n(from + source_of(axis, columns.begin + i) * item, item, to + i * item);
      }
    }
    to += columns.size() * item;
    whole_before = columns.size() == axis.output ? from : nullptr;
  });
}

/// Blends the lines of the input that a line of the output reads, and then goes along the result.
template <class T>
class Blender {
 public:
  Blender(const Resampling& resampling, const T* input)
      : outer_(resampling.outer), axis_(resampling.line), item_(resampling.item), input_(input) {}

  void blend(std::int64_t line, Range columns, T* to) {
    find_sources(line);
    if (sources_.size() == 1 && sources_[0].weight == 1) {
      return along(input_ + sources_[0].start, columns, to);
    }
    const std::int64_t length = axis_.input * item_;
    mixed_.assign(length, 0);
    Real* mixed = mixed_.data();
    for (const auto [start, weight] : sources_) {
      const T* from = input_ + start;
      for (std::int64_t i = 0; i < length; ++i) mixed[i] += weight * static_cast<Real>(from[i]);
    }
    along(mixed, columns, to);
  }

 private:
  using Real = std::conditional_t<std::is_same_v<T, float>, float, double>;

  struct Source {
    std::int64_t start;
    Real weight;
  };

  static T stored(Real sum) {
    if constexpr (std::is_integral_v<T>) {
      // Adding this leaves no bits for a fraction, and so rounds.
      constexpr double kRounder = 0x1.8p52;
      using Limits = std::numeric_limits<T>;
      if (std::isnan(sum)) return 0;
      return static_cast<T>(std::clamp<double>(sum, Limits::min(), Limits::max()) + kRounder -
                            kRounder);
    } else {
      return sum;
    }
  }

  void find_sources(std::int64_t line) {
    sources_.assign(1, {0, 1});
    std::int64_t stride = axis_.input * item_;
    for (const ResampledAxis& axis : outer_ | std::views::reverse) {
      const std::int64_t first = line % axis.output * axis.taps;
      fewer_.swap(sources_);
      sources_.clear();
      for (std::int64_t tap = first; tap < first + axis.taps; ++tap) {
        const Real weight =
            axis.indices != nullptr ? static_cast<const Real*>(axis.weights)[tap] : 1;
        if (weight == 0) continue;
        for (const Source& source : fewer_) {
          sources_.push_back(
              {source.start + source_of(axis, tap) * stride, source.weight * weight});
        }
      }
      line /= axis.output;
      stride *= axis.input;
    }
  }

  template <class From>
  void along(const From* from, Range columns, T* to) {
    if (item_ > 1) return along_items(from, columns, to);
    axis_.taps == 2 ? along_elements(from, columns, to, std::integral_constant<std::int64_t, 2>())
                    : along_elements(from, columns, to, axis_.taps);
  }

  template <class From, class Count>
  void along_elements(const From* from, Range columns, T* to, Count taps) const {
    const ResampledAxis axis = axis_;
    const auto* weights = static_cast<const Real*>(axis.weights);
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      Real sum = 0;
      for (std::int64_t i = 0; i < taps; ++i) {
        const std::int64_t tap = column * taps + i;
        if (weights[tap] != 0) sum += weights[tap] * static_cast<Real>(from[source_of(axis, tap)]);
      }
      *to++ = stored(sum);
    }
  }

  template <class From>
  void along_items(const From* from, Range columns, T* to) {
    const std::int64_t item = item_;
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      sums_.assign(item, 0);
      Real* sums = sums_.data();
      for (std::int64_t tap = column * axis_.taps; tap < (column + 1) * axis_.taps; ++tap) {
        const Real weight = static_cast<const Real*>(axis_.weights)[tap];
        if (weight == 0) continue;
        const From* terms = from + source_of(axis_, tap) * item;
        for (std::int64_t i = 0; i < item; ++i) sums[i] += weight * static_cast<Real>(terms[i]);
      }
      to = std::transform(sums, sums + item, to, stored);
    }
  }

  std::span<const ResampledAxis> outer_;
  ResampledAxis axis_;
  std::int64_t item_;
  const T* input_;
  std::vector<Source> sources_;
  std::vector<Source> fewer_;
  std::vector<Real> mixed_;
  std::vector<Real> sums_;
};

}  // namespace

Resampler nearest_resampler(std::int64_t element_bytes) {
  switch (element_bytes) {
    case 1: return pick_items<std::uint8_t>;
    case 2: return pick_items<std::uint16_t>;
    case 4: return pick_items<std::uint32_t>;
    default: return pick_items<std::uint64_t>;
  }
}

template <class T>
void blend_items(const Resampling& resampling, const void* input, void* output, Range items) {
  Blender<T> blender(resampling, static_cast<const T*>(input));
  const std::int64_t width = resampling.line.output;
  for_each_line(width, items, [&](std::int64_t line, Range columns) {
    blender.blend(line, columns,
                  static_cast<T*>(output) + (line * width + columns.begin) * resampling.item);
  });
}

template void blend_items<float>(const Resampling&, const void*, void*, Range);
template void blend_items<double>(const Resampling&, const void*, void*, Range);
template void blend_items<std::uint8_t>(const Resampling&, const void*, void*, Range);
template void blend_items<std::int8_t>(const Resampling&, const void*, void*, Range);

}  // namespace plait::cpu
