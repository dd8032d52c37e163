#include "plugins/cuda/trial.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/reference/elements.h"
#include "plugins/gpu/queue.h"

namespace plait::cuda {
namespace {

// Past the edge of any tile.
constexpr std::int64_t kRows = 300;
constexpr std::int64_t kImages = 3;
constexpr int kSamples = 32;
// Elements repeat at this period, so that large weights are quick to make.
constexpr std::int64_t kPeriod = 4099;
constexpr double kHuge = 4096;
constexpr std::int64_t kHugeTerms = 4;

struct Operand {
  /// A period of its elements.
  std::vector<double> values;
  std::shared_ptr<std::byte> memory;

  double operator[](std::int64_t index) const { return values[index % kPeriod]; }
};

/// A matmul is a convolution of images of one pixel, whose weights are transposed.
class Trial {
 public:
  Trial(gpu::Driver& driver, const gpu::VendorConvolution& shape, std::int64_t count,
        bool is_product)
      : driver_(driver),
        shape_(shape),
        count_(count),
        is_product_(is_product),
        out_(output_image(shape, shape.image)),
        x_size_(shape.image[0] * shape.image[1] * shape.channels),
        y_size_(out_[0] * out_[1] * shape.filters),
        allocations_(driver),
        queue_(driver, allocations_) {}

  bool run(const Routine& routine) {
    queue_.begin(1);
    // From -1 to 1, in steps that f16 and TF32 hold.
    const auto plain = [this] { return static_cast<double>(random_() % 2049) / 1024 - 1; };
    fill(x_, count_ * x_size_, plain);
    fill(w_, shape_.filters * terms(), plain);
    if (shape_.epilogue.bias) fill(bias_, shape_.filters, plain);
    if (shape_.epilogue.residual) fill(residual_, count_ * y_size_, plain);
    y_ = driver_.allocate(bytes(count_ * y_size_));
    for (const std::int64_t count : {count_, std::int64_t{1}}) {
      const std::vector<double> values = decode(results(routine, 0, count));
      for (int i = 0; i < kSamples; ++i)
        check(values, static_cast<std::int64_t>(random_() % values.size()));
    }
    if (shape_.epilogue.relu && !keeps_nan(routine))
      base::fail(base::Code::unsupported, "its ReLU turns NaN into 0");
    return is_row_wise(routine);
  }

 private:
  std::size_t bytes(std::int64_t count) const { return count * size_of(shape_.dtype); }

  std::int64_t terms() const {
    return shape_.window[0] * shape_.window[1] * shape_.channels / shape_.groups;
  }

  /// Each sum has a few huge terms, which often cancel. What is left has lost the bits of the small
  /// terms that came between them, so that its order shows even when it is rounded to f16.
  bool is_row_wise(const Routine& routine) {
    const auto sign = [this] { return random_() % 2048 < 1024 ? 1.0 : -1.0; };
    const auto rarity = std::clamp<std::uint64_t>(terms() / kHugeTerms, 2, kPeriod / kHugeTerms);
    fill(x_, count_ * x_size_, sign);
    fill(w_, shape_.filters * terms(), [&] {
      const double small = std::ldexp(static_cast<double>(1024 + random_() % 1024), -16);
      return sign() * (random_() % rarity == 0 ? kHuge : small);
    });
    const std::vector<std::byte> all = results(routine, 0, count_);
    const auto agrees = [&](std::int64_t last) {
      return std::ranges::equal(results(routine, count_ - last, last),
                                std::span(all).last(bytes(last * y_size_)));
    };
    return agrees(1) && agrees(count_ / 8 + 2);
  }

  std::vector<double> decode(const std::vector<std::byte>& all) const {
    return reference::load_all<double>(
        {shape_.dtype, std::array{static_cast<std::int64_t>(all.size() / bytes(1))}, all.data()});
  }

  bool keeps_nan(const Routine& routine) {
    const std::vector<std::byte> nans(bytes(x_size_), std::byte{0xff});
    queue_.upload(x_.memory.get(), nans.data(), nans.size());
    return std::ranges::any_of(decode(results(routine, 0, 1)),
                               [](double value) { return std::isnan(value); });
  }

  template <class Draw>
  void fill(Operand& operand, std::int64_t count, const Draw& draw) {
    if (!operand.memory) operand.memory = driver_.allocate(bytes(count));
    operand.values.resize(kPeriod);
    std::ranges::generate(operand.values, draw);
    std::vector<std::byte> period(bytes(kPeriod));
    reference::store<double>(operand.values, {shape_.dtype, std::array{kPeriod}, period.data()});
    for (std::int64_t done = 0; done < count; done += kPeriod) {
      queue_.upload(operand.memory.get() + bytes(done), period.data(),
                    bytes(std::min(kPeriod, count - done)));
    }
  }

  std::vector<std::byte> results(const Routine& routine, std::int64_t first, std::int64_t count) {
    const void* residual =
        residual_.memory ? residual_.memory.get() + bytes(first * y_size_) : nullptr;
    queue_.launch(
        {routine,
         std::array<const void*, 5>{x_.memory.get() + bytes(first * x_size_), w_.memory.get(),
                                    bias_.memory.get(), residual, y_.get()},
         std::array{count, shape_.image[0], shape_.image[1]}, 1},
        0);
    std::vector<std::byte> y(bytes(count * y_size_));
    queue_.download(y.data(), y_.get(), y.size());
    queue_.finish();
    return y;
  }

  void check(const std::vector<double>& y, std::int64_t index) const {
    const std::int64_t filter = index % shape_.filters;
    const std::int64_t pixel = index % y_size_ / shape_.filters;
    const std::int64_t size_k = shape_.channels / shape_.groups;
    const auto position = [&](int axis, std::int64_t step, std::int64_t tap) {
      const std::int64_t at =
          step * shape_.strides[axis] + tap * shape_.dilations[axis] - shape_.pads[axis];
      return at < shape_.image[axis] ? at : -1;
    };
    double sum = (bias_.memory ? bias_[filter] : 0) + (residual_.memory ? residual_[index] : 0);
    for (std::int64_t term = 0; term < terms(); ++term) {
      const std::int64_t row = position(0, pixel / out_[1], term / size_k / shape_.window[1]);
      const std::int64_t column = position(1, pixel % out_[1], term / size_k % shape_.window[1]);
      if (row < 0 || column < 0) continue;
      const std::int64_t channel =
          filter / (shape_.filters / shape_.groups) * size_k + term % size_k;
      sum += x_[index / y_size_ * x_size_ + (row * shape_.image[1] + column) * shape_.channels +
                channel] *
             w_[is_product_ ? term * shape_.filters + filter : filter * terms() + term];
    }
    if (shape_.epilogue.relu) sum = std::max(sum, 0.0);
    if (std::abs(y[index] - sum) <= 0.01 * (1 + std::abs(sum))) return;
    base::fail(base::Code::internal, "in a trial it gave ", y[index], " for ", sum);
  }

  gpu::Driver& driver_;
  gpu::VendorConvolution shape_;
  std::int64_t count_;
  bool is_product_;
  std::array<std::int64_t, 2> out_;
  std::int64_t x_size_;
  std::int64_t y_size_;
  std::minstd_rand random_;
  Operand x_, w_, bias_, residual_;
  std::shared_ptr<std::byte> y_;
  gpu::Allocations allocations_;
  gpu::Queue queue_;
};

}  // namespace

bool try_out(gpu::Driver& driver, const Routine& routine, const gpu::VendorMatMul& matmul) {
  const gpu::VendorConvolution shape{matmul.dtype, matmul.k, matmul.n, 1,      {1, 1},
                                     {1, 1},       {1, 1},   {0, 0},   {1, 1}, matmul.epilogue};
  return Trial(driver, shape, kRows, true).run(routine);
}

bool try_out(gpu::Driver& driver, const Routine& routine,
             const gpu::VendorConvolution& convolution) {
  gpu::VendorConvolution shape = convolution;
  shape.image = sample_image(convolution, kTrialSteps);
  return Trial(driver, shape, kImages, false).run(routine);
}

}  // namespace plait::cuda
