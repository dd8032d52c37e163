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
        queue_(driver) {}

  bool run(const Routine& routine) {
    queue_.begin(1);
    x_ = make(count_ * x_size_);
    w_ = make(shape_.filters * shape_.window[0] * shape_.window[1] * shape_.channels /
              shape_.groups);
    if (shape_.epilogue.bias) bias_ = make(shape_.filters);
    if (shape_.epilogue.residual) residual_ = make(count_ * y_size_);
    y_ = driver_.allocate(bytes(count_ * y_size_));
    const std::vector<std::byte> all = results(routine, 0, count_);
    const std::vector<double> values = decode(all);
    for (int i = 0; i < kSamples; ++i)
      check(values, static_cast<std::int64_t>(random_() % values.size()));
    const auto agrees = [&](std::int64_t last) {
      return std::ranges::equal(results(routine, count_ - last, last),
                                std::span(all).last(bytes(last * y_size_)));
    };
    const bool is_row_wise = agrees(1) && agrees(count_ / 8 + 2);
    if (shape_.epilogue.relu && !keeps_nan(routine))
      base::fail(base::Code::unsupported, "its ReLU turns NaN into 0");
    return is_row_wise;
  }

 private:
  std::size_t bytes(std::int64_t count) const { return count * size_of(shape_.dtype); }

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

  Operand make(std::int64_t count) {
    // From -1 to 1, in steps that f16 and TF32 hold.
    Operand operand{std::vector<double>(kPeriod), driver_.allocate(bytes(count))};
    for (double& value : operand.values) value = static_cast<double>(random_() % 2049) / 1024 - 1;
    std::vector<std::byte> period(bytes(kPeriod));
    reference::store<double>(operand.values, {shape_.dtype, std::array{kPeriod}, period.data()});
    for (std::int64_t done = 0; done < count; done += kPeriod) {
      queue_.upload(operand.memory.get() + bytes(done), period.data(),
                    bytes(std::min(kPeriod, count - done)));
    }
    return operand;
  }

  std::vector<std::byte> results(const Routine& routine, std::int64_t first, std::int64_t count) {
    const void* residual =
        residual_.memory ? residual_.memory.get() + bytes(first * y_size_) : nullptr;
    queue_.launch(
        routine,
        std::array<const void*, 5>{x_.memory.get() + bytes(first * x_size_), w_.memory.get(),
                                   bias_.memory.get(), residual, y_.get()},
        std::array{count, shape_.image[0], shape_.image[1]}, 1);
    std::vector<std::byte> y(bytes(count * y_size_));
    queue_.download(y.data(), y_.get(), y.size());
    queue_.finish();
    return y;
  }

  void check(const std::vector<double>& y, std::int64_t index) const {
    const std::int64_t filter = index % shape_.filters;
    const std::int64_t pixel = index % y_size_ / shape_.filters;
    const std::int64_t size_k = shape_.channels / shape_.groups;
    const std::int64_t terms = shape_.window[0] * shape_.window[1] * size_k;
    const auto position = [&](int axis, std::int64_t step, std::int64_t tap) {
      const std::int64_t at =
          step * shape_.strides[axis] + tap * shape_.dilations[axis] - shape_.pads[axis];
      return at < shape_.image[axis] ? at : -1;
    };
    double sum = (bias_.memory ? bias_[filter] : 0) + (residual_.memory ? residual_[index] : 0);
    for (std::int64_t term = 0; term < terms; ++term) {
      const std::int64_t row = position(0, pixel / out_[1], term / size_k / shape_.window[1]);
      const std::int64_t column = position(1, pixel % out_[1], term / size_k % shape_.window[1]);
      if (row < 0 || column < 0) continue;
      const std::int64_t channel =
          filter / (shape_.filters / shape_.groups) * size_k + term % size_k;
      sum += x_[index / y_size_ * x_size_ + (row * shape_.image[1] + column) * shape_.channels +
                channel] *
             w_[is_product_ ? term * shape_.filters + filter : filter * terms + term];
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
  for (const int axis : {0, 1}) {
    if (shape.image[axis] == 0)
      shape.image[axis] = shape.window[axis] * shape.dilations[axis] + 6 * shape.strides[axis];
  }
  return Trial(driver, shape, kImages, false).run(routine);
}

}  // namespace plait::cuda
