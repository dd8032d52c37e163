// Fourier transforms, and the windows and filters that go with them. A complex number is the last
// axis of a tensor, of size 2.
#include <array>
#include <numbers>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

/// Cuts or fills a real or complex signal [..., N, 1 or 2] to `length` complex numbers.
Expr as_complex(Operation& op, Expr x, const Dim& length) {
  op.require(need::at_least("the size of its last axis", x.size(-1), 1));
  op.require(need::at_most("the size of its last axis", x.size(-1), 2));
  const Shape after = joined(Shape(x.rank() - 2, 0), {length - x.size(-2), 2 - x.size(-1)});
  // The reshape states the sizes in their simple form.
  return reshape(pad(x, Shape(x.rank(), 0), after, "constant", x.scalar(0)),
                 joined(x.shape(0, x.rank() - 2), {length, 2}));
}

Expr lower_half(Expr spectrum) {
  return slice_axis(spectrum, -2, 0, ir::floor_div(spectrum.size(-2), 2) + 1);
}

/// With the two parts swapped before and after, the transform is its own inverse.
Expr inverse_transform(Expr x) {
  const Expr y = reversed(make(Op::fft, {reversed(x, -1)}), -1);
  return y / size_value(x.builder(), x.size(-2), x.dtype());
}

/// The real signal of which `x` is the lower half of the spectrum. Each frequency that has a mirror
/// image counts twice.
Expr real_inverse(Operation& op, Expr x, const Dim& length) {
  const Expr spectrum = as_complex(op, x, length);
  const Expr twice = iota(op.builder(), length, 1) * 2;
  const Expr end = size_value(op.builder(), length);
  const Expr counts = cast(less_equal(twice, end), x.dtype()) +
                      cast(less(twice.scalar(0), twice) & less(twice, end), x.dtype());
  return slice_axis(inverse_transform(spectrum * counts), -1, 0, 1);
}

/// The spectra [..., frames, bins, 2] of a real signal [..., L].
Expr real_spectra(Expr x, Expr window, const Dim& step, bool onesided) {
  const Dim length = window.size(0);
  return make(Op::stft, {x, window},
              {{"step", step}, {"bins", onesided ? ir::floor_div(length, 2) + 1 : length}});
}

Expr dft(Operation& op, Expr input) {
  Integers axes{op.opset() < 20 ? op.integer("axis", 1) : -2};
  if (op.opset() >= 20 && op.has_input(2)) axes = op.integers_input(2, "axis");
  if (axes.size() != 1) reject("its input 'axis' must have one element");
  const int axis = checked_axis(axes[0], input.rank());
  if (axis == input.rank() - 1) reject("its last axis holds the parts of a number, not a signal");
  const bool inverse = op.flag("inverse");
  const bool onesided = op.flag("onesided");
  const Expr x = move_axis(input, axis, input.rank() - 2);
  const Dim natural = inverse && onesided ? (x.size(-2) - 1) * 2 : x.size(-2);
  const Dim length = op.has_input(1) ? one_size(op, 1, "dft_length") : natural;
  op.require(need::at_least("the length of the transform", length, 1));
  const auto transformed = [&] {
    if (inverse && onesided) return real_inverse(op, x, length);
    if (inverse) return inverse_transform(as_complex(op, x, length));
    if (x.size(-1) == 1) {
      const Shape batch = x.shape(0, x.rank() - 2);
      const Expr real = without_axes(x, {x.rank() - 1});
      const Shape after = joined(Shape(batch.size(), 0), {length - real.size(-1)});
      const Expr frame = pad(real, Shape(real.rank(), 0), after, "constant", x.scalar(0));
      const Expr spectra = real_spectra(frame, broadcast(x.scalar(1), {length}), 1, onesided);
      return reshape(spectra, joined(batch, {spectra.size(-2), 2}));
    }
    const Expr spectrum = make(Op::fft, {as_complex(op, x, length)});
    return onesided ? lower_half(spectrum) : spectrum;
  };
  return move_axis(transformed(), x.rank() - 2, axis);
}

Expr stft(Operation& op, Expr x) {
  // PyTorch's exporters leave out the last axis of a real signal.
  if (x.rank() == 2) x = with_trailing_axes(x, 1);
  if (x.rank() != 3) reject("its signal must have 3 axes");
  const Dim step = one_size(op, 1, "frame_step");
  Dim length = op.has_input(2) ? op.input(2).size(0) : x.size(1);
  if (op.has_input(3)) length = one_size(op, 3, "frame_length");
  op.require(need::at_least("its frame step", step, 1));
  op.require(need::at_least("its frame length", length, 1));
  op.require(need::at_least("the length of its signal", x.size(1), length));
  const bool onesided = op.flag("onesided", true);
  const Expr window =
      op.has_input(2) ? reshape(widened(op.input(2)), {length}) : broadcast(x.scalar(1), {length});
  if (x.size(2) == 1) return real_spectra(without_axes(x, {2}), window, step, onesided);
  const Expr starts = iota(op.builder(), ir::floor_div(x.size(1) - length, step) + 1, 1);
  const Expr frames = gather(x, times_size(starts, step) + iota(op.builder(), length), 1) *
                      with_trailing_axes(window, 1);
  const Expr spectra = make(Op::fft, {as_complex(op, frames, length)});
  return onesided ? lower_half(spectra) : spectra;
}

DType output_type(Operation& op) { return element_type(op.integer("output_datatype", 1)); }

/// a0 - a1 cos(t) + a2 cos(2t), over one turn of t.
Expr cosine_window(Operation& op, double a0, double a1, double a2 = 0) {
  const Dim size = one_size(op, 0, "size");
  const Dim period = op.flag("periodic", true) ? size : size - 1;
  const Expr t = cast(iota(op.builder(), size), DType::f64) * (2 * std::numbers::pi) /
                 size_value(op.builder(), ir::max(period, 1), DType::f64);
  return cast(a0 - make(Op::cos, {t}) * a1 + make(Op::cos, {t * 2}) * a2, output_type(op));
}

Expr blackman_window(Operation& op) { return cosine_window(op, 0.42, 0.5, 0.08); }
Expr hann_window(Operation& op) { return cosine_window(op, 0.5, 0.5); }

Expr hamming_window(Operation& op) {
  if (op.opset() < 29) return cosine_window(op, 25.0 / 46, 21.0 / 46);
  return cosine_window(op, op.real("alpha", 0.54), op.real("beta", 0.46));
}

/// Triangles whose corners are spaced evenly in log(1 + f / 700), and rounded down to whole bins.
Expr mel_weight_matrix(Operation& op) {
  ir::Builder& builder = op.builder();
  const auto real = [&](std::size_t i) { return cast(reshape(op.input(i), {}), DType::f64); };
  const auto steps = [&](const Dim& count, int trailing) {
    return cast(iota(builder, count, trailing), DType::f64);
  };
  const Dim bands = one_size(op, 0, "num_mel_bins");
  const Dim length = one_size(op, 1, "dft_length");
  const Expr lowest = log1p(real(3) / 700);
  const Expr spacing = (log1p(real(4) / 700) - lowest) / (real(0) + 2);
  const Expr hertz = expm1(steps(bands + 2, 0) * spacing + lowest) * 700;
  const Expr corners = floor(hertz * (real(1) + 1) / real(2));
  const Expr centres = slice_axis(corners, 0, 1, bands);
  const Expr offsets = steps(ir::floor_div(length, 2) + 1, 1) - centres;
  const Expr widths =
      select(less(offsets, offsets.scalar(0)), centres - slice_axis(corners, 0, 0, bands),
             slice_axis(corners, 0, 2, bands) - centres);
  const Expr heights = 1 - abs(offsets) / max(widths, widths.scalar(1));
  return cast(make(Op::relu, {heights}), output_type(op));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BlackmanWindow", blackman_window},
    {"DFT", in_wide_type<dft>},
    {"HammingWindow", hamming_window},
    {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix},
    {"STFT", in_wide_type<stft>},
});

}  // namespace

Family signal_operators() { return kOperators; }

}  // namespace plait::onnx
