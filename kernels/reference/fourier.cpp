// The discrete Fourier transform of any length, in O(n log n).
#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <numbers>

#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"

namespace plait::reference {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

constexpr auto kRadices = std::to_array<std::size_t>({2, 3, 5, 7});

// The standard product calls a library function to sort out infinities.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// exp(-2πi k / n), exact at the quarter turns.
Complex root(std::size_t k, std::size_t n) {
  constexpr auto kQuarters = std::to_array<Complex>({{1, 0}, {0, -1}, {-1, 0}, {0, 1}});
  if (4 * k % n == 0) return kQuarters[4 * k / n];
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
}

bool is_smooth(std::size_t n) {
  for (const std::size_t radix : kRadices) {
    while (n % radix == 0) n /= radix;
  }
  return n == 1;
}

/// Stockham's self-sorting method, for a length whose prime factors are all in `kRadices`.
class MixedRadix {
 public:
  explicit MixedRadix(std::size_t n) : roots_(n), spare_(n) {
    for (std::size_t k = 0; k < n; ++k) roots_[k] = root(k, n);
  }

  std::size_t size() const { return roots_.size(); }

  void transform(Signal& x) {
    std::size_t done = 1;
    for (const std::size_t radix : kRadices) {
      for (; size() / done % radix == 0; done *= radix) {
        split(x, radix, done);
        x.swap(spare_);
      }
    }
  }

 private:
  /// Turns `done` interleaved transforms into `radix` times as many shorter ones.
  void split(const Signal& x, std::size_t radix, std::size_t done) {
    const std::size_t part = size() / radix;
    if (radix == 2) return halve(x, done);
    for (std::size_t at = 0; at < part; at += done) {
      for (std::size_t k = 0; k < radix; ++k) {
        Complex* sums = &spare_[at * radix + k * done];
        std::copy_n(&x[at], done, sums);
        std::size_t turn = 0;
        for (std::size_t j = 1; j < radix; ++j) {
          turn += turn + k < radix ? k : k - radix;
          const Complex factor = roots_[turn * part];
          for (std::size_t i = 0; i < done; ++i) sums[i] += times(x[at + j * part + i], factor);
        }
        for (std::size_t i = 0; k > 0 && i < done; ++i) sums[i] = times(sums[i], roots_[at * k]);
      }
    }
  }

  void halve(const Signal& x, std::size_t done) {
    const std::size_t half = size() / 2;
    for (std::size_t at = 0; at < half; at += done) {
      const Complex factor = roots_[at];
      for (std::size_t i = at; i < at + done; ++i) {
        const Complex a = x[i];
        const Complex b = x[half + i];
        spare_[at + i] = a + b;
        spare_[at + i + done] = times(a - b, factor);
      }
    }
  }

  Signal roots_;
  Signal spare_;
};

/// Bluestein's method, for any length: the transform as a convolution with a chirp.
class Chirp {
 public:
  explicit Chirp(std::size_t n) : inner_(std::bit_ceil(2 * n)), filter_(inner_.size()) {
    for (std::size_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), ++k) {
      chirp_.push_back(root(square, 2 * n));
      filter_[k] = std::conj(chirp_[k]) / static_cast<double>(inner_.size());
      if (k > 0) filter_[inner_.size() - k] = filter_[k];
    }
    inner_.transform(filter_);
  }

  void transform(Signal& x) {
    for (std::size_t k = 0; k < x.size(); ++k) x[k] = times(x[k], chirp_[k]);
    x.resize(inner_.size());
    inner_.transform(x);
    // Between conjugates, the transform is its own inverse.
    for (std::size_t k = 0; k < x.size(); ++k) x[k] = std::conj(times(x[k], filter_[k]));
    inner_.transform(x);
    x.resize(chirp_.size());
    for (std::size_t k = 0; k < x.size(); ++k) x[k] = times(std::conj(x[k]), chirp_[k]);
  }

 private:
  MixedRadix inner_;
  Signal filter_;
  Signal chirp_;
};

template <class Method>
void transform_rows(const ir::Call& call, std::size_t n) {
  Method method(n);
  Signal x(n);
  const auto parts = [&] { return std::span(reinterpret_cast<double*>(x.data()), 2 * n); };
  const std::int64_t count = base::element_count(call.output.extents);
  for (std::int64_t first = 0; first < count; first += std::ssize(parts())) {
    load<double>(call.inputs[0], first, 1, parts());
    method.transform(x);
    store<double>(parts(), call.output, first);
  }
}

template <class Method>
void transform_frames(const ir::Call& call, const Checkpoint& checkpoint,
                      const std::vector<double>& window) {
  const std::int64_t step = call.attrs.integer("step");
  const std::int64_t length = call.inputs[0].extents.back();
  const std::int64_t frames = call.output.extents.end()[-3];
  const std::int64_t parts = 2 * call.output.extents.end()[-2];
  Method method(window.size());
  std::vector<double> samples(window.size());
  Signal x(window.size());
  for (std::int64_t i = 0; i < base::element_count(call.output.extents) / parts; ++i) {
    checkpoint();
    load<double>(call.inputs[0], i / frames * length + i % frames * step, 1, samples);
    std::ranges::transform(samples, window, x.begin(), std::multiplies());
    method.transform(x);
    store<double>(std::span(reinterpret_cast<double*>(x.data()), parts), call.output, i * parts);
  }
}

}  // namespace

void stft(const ir::Call& call, const Checkpoint& checkpoint) {
  const std::vector<double> window = load_all<double>(call.inputs[1]);
  if (is_smooth(window.size())) return transform_frames<MixedRadix>(call, checkpoint, window);
  transform_frames<Chirp>(call, checkpoint, window);
}

void fft(const ir::Call& call) {
  const std::size_t n = call.output.extents.end()[-2];
  if (is_smooth(n)) return transform_rows<MixedRadix>(call, n);
  transform_rows<Chirp>(call, n);
}

}  // namespace plait::reference
