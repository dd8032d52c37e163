#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace plait::ir {

/// The operators of the IR. Each has one output. Operands have one element type unless stated, axes
/// are never negative, and attributes stand in braces, with `?` after those that default to 0.
///
/// To add one: list it here and in op.cpp, give it a rule in shape/infer.cpp, and then either a
/// reference kernel (a primitive) or a decomposition in expand.cpp (a composite), and conformance
/// cases.
enum class Op : std::uint8_t {
  // The host runs these between partitions, and back ends never see them. A region is a graph whose
  // first symbols are those that the outer graph has set so far.
  bind,   ///< (x: i64 [n]) {symbols}: x, whose elements become the values of those new symbols.
  nonce,  ///< An i64 of rank 0 that differs from run to run.
  /// (x) or (x, y of the same shape) {function, to}: element-wise work on strings. The functions
  /// are concat, lower, upper, parse, format, match {pattern}, and with {delimiter, splits},
  /// count_parts and part (y: i64).
  text,
  /// (condition: bool [], operands...): runs the first of two regions if the condition holds, else
  /// the second. Each has its own operands, in that order. The output is only for `result`.
  branch,
  /// (limit: i64 [], condition: bool [], carried..., operands...) {carried: how many, iteration:
  /// the number of the symbol that counts from 0}: runs its region on the carried values and the
  /// operands, up to `limit` times and while the condition holds. The region gives the next
  /// condition, the next carried values, and values to be stacked. Symbols after `iteration` in the
  /// shapes of its inputs are set from those.
  loop,
  /// (operands...) {operator, index, to, shape, ...}: one output of an ONNX operator that a plugin
  /// adds. See graph/onnx/custom.h.
  custom,
  /// (a branch or loop) {index, to, shape, axes}: one of a branch's outputs, or of a loop's carried
  /// and stacked values. The sizes of `axes` are new symbols, which it sets.
  result,

  // Element-wise, with NumPy's broadcasting. Integers wrap, and an integer division by 0 gives 0.
  neg,
  abs,
  sign,
  relu,
  floor,
  ceil,
  round,  ///< Halves go to the even neighbour.
  sqrt,
  exp,
  log,
  sin,
  cos,
  atan,
  tanh,
  erf,
  sigmoid,
  bit_not,  ///< This and the other `bit_` operators are logical on bool.
  add,
  sub,
  mul,
  div,  ///< Truncates on integers.
  rem,  ///< Has the sign of the dividend.
  pow,
  min,  ///< This, `max` and `relu` pass NaN on.
  max,
  bit_and,
  bit_or,
  bit_xor,
  equal,
  less,
  less_equal,
  select,  ///< (condition: bool, if_true, if_false)
  cast,    ///< {to: the type's name}

  // Tensors made from sizes.
  dims,  ///< {values, shape, to}: the values of dimensions, as a tensor of constant shape.
  iota,  ///< {length}: 0, 1, 2, ... as i64.

  // Data movement.
  reshape,    ///< {shape}
  transpose,  ///< {perm}: output axis i is input axis perm[i].
  broadcast,  ///< {shape}: each input axis, counted from the last, is 1 or has the output's size.
  slice,      ///< {starts, steps, shape}: output[i] = input[starts + i * steps], on every axis.
  concat,     ///< {axis}
  pad,        ///< (x, value: rank 0) {before, after, mode: constant, reflect, edge or wrap}
  gather,     ///< (x, indices: i32 or i64) {axis}. Negative indices count from the end.
  /// (x: [N, rest...], indices: i64 [K], updates: [K, rest...]) {combine: replace, add, mul, min or
  /// max}: x with each update, in order, combined into the row that its index names, as in gather.
  scatter,

  // Reductions: {axes}, in rising order. They keep those axes, with size 1.
  reduce_sum,
  reduce_mean,
  reduce_prod,
  reduce_min,
  reduce_max,

  cumsum,          ///< {axis}: each element plus all those before it.
  cumprod,         ///< {axis}
  log_cumsum_exp,  ///< {axis}: log(cumsum(exp(x))), without overflow.

  // Irregular operators. A back end may leave them to the host.
  bitcast,  ///< {to}: the same bytes, as another type of that size.
  /// (key: i64 of rank 0) {shape, to: f32 or f64}: pseudo-random numbers in [0, 1). Element i is
  /// the leading 24 or 53 bits of output i of SplitMix64, whose seed is its own first output for
  /// `key`.
  uniform,
  /// (x: [..., N, W]) {count, largest?}: the i64 positions [..., count] of the least or the largest
  /// of the N rows, in that order. Rows compare as words do, NaN is largest, and ties keep their
  /// order.
  top_k,
  det,  ///< (x: [..., N, N]): the determinants [...].
  fft,  ///< (x: [..., N, 2]): the discrete Fourier transform of N complex numbers.
  /// (boxes: [B, N, 4] as two opposite corners, scores: [B, C, N], overlap and least_score: rank 0,
  /// most: i64 of rank 0): greedy non-maximum suppression. For each of the [B, C], the i64
  /// positions of the boxes that it keeps, best first, and then -1 up to N.
  suppress,
  /// (x) {count}: the i64 coordinates [rank, count] of the first elements that are not 0, in
  /// row-major order. Where there are fewer, zeros follow.
  nonzero,
  /// (x: [N, W]): for each row, how many rows before it the first that equals it lies, as i64. NaN
  /// equals NaN.
  first_equal,
  /// (x: [..., L], window: [N]) {step, bins}: [..., frames, bins, 2], the first terms of the
  /// Fourier transform of each N real samples, times the window, that start a multiple of `step`
  /// in.
  stft,
  /// (x: f32 or f64 [N, C, H, W], boxes: [R, 4] as x, y, x, y, images: i64 [R]) {bins: 2, scale,
  /// mode, samples?, centred?}: [R, C, bins...]. The modes average and weighted_max are those of
  /// ONNX's RoiAlign, and max is MaxRoiPool. The images are indices, as in gather.
  roi_pool,
  /// (x: f32 or f64 [R, F], trees: i32 [T, 2], splits: i32 [M, 4], thresholds: [M], leaves: [L, W])
  /// {width, combine: add, min or max}: [R, width], the leaves that each row reaches in an ensemble
  /// of decision trees. See graph/ir/forest.h.
  forest,

  matmul,  ///< (a: [..., M, K], b: [..., K, N]); the leading axes broadcast.

  // Windows: {strides, dilations, pads_before, pads_after, channels_last?}. The input and output
  // are [N, C, spatial...], or [N, spatial..., C] with channels_last.
  conv,      ///< (x, weights: [out, C / groups, window...], bias: [out] if any) {groups}
  max_pool,  ///< {window, ceil_mode?}. Padding takes no part.
  avg_pool,  ///< {window, ceil_mode?, count_pads?}
  /// {window, ceil_mode?}: the i64 position in the flattened x of the first of each window's
  /// largest elements. NaN is largest, and a window on padding alone gets its plane's last.
  /// Channels first.
  max_pool_indices,
  /// (x: [N, C, taps, windows]) {window, image}: [N, C, image...], in which each element is the sum
  /// of the taps that lie on it. Channels first.
  col2im,

  // Composites.
  gelu,     ///< {tanh?}: exact, or the tanh approximation.
  softmax,  ///< {axis}
  /// (x) or (x, scale, shift) {axis, epsilon}: (x - mean) / sqrt(variance + epsilon) over the axes
  /// from `axis` on, whose shape `scale` and `shift` have. With one operand it is MVN.
  layer_norm,
  /// (x) or (x, scale) {axis, epsilon}: x / sqrt(mean(x²) + epsilon) over the axes from `axis` on,
  /// whose shape `scale` has.
  rms_norm,
  /// (q: [..., Sq, D], k: [..., Sk, D], v: [..., Sk, Dv], bias if any) {scale, zero_nan?,
  /// selects?}:
  /// softmax(scale * q kᵀ + bias) v. The leading axes are equal; bias broadcasts to [..., Sq, Sk].
  /// With zero_nan, a softmax that is NaN, as for a query whose keys are all masked, counts as 0.
  /// With selects, a bias of -1e30 or less replaces its score.
  attention,
  log_softmax,  ///< {axis}

  // Composites that pick or blend elements. They compute in the types that they are given.
  /// {axis, least?, last?}: the i64 position along the axis, which stays with size 1, of the first
  /// or the last of its largest or least elements. NaN comes before all others. An empty axis gives
  /// any number.
  arg_max,
  /// (x, indices: i32 or i64 of the same rank) {axis}: for each index, the element of x at its own
  /// position but for that axis. Indices are as in gather.
  gather_elements,
  /// (x, mask: bool [n]) {axis, count}: gather(x, nonzero(mask)).
  compress,
  /// (x, a table for each axis...) {axes, blends?}. A table is i64 indices [out], which are clamped
  /// to the axis and gathered. With blends it is indices [out, taps] and weights [out, taps], for a
  /// sum without the taps of weight 0. The weights have the type of a real x; integers are summed
  /// in f64 and rounded.
  resample,
  /// (x: [N, C, spatial...], points: real [N, P, axes], the last axis first) {mode: nearest, linear
  /// or cubic, padding: zeros, border or reflection, aligned?, in_pixels?}: [N, C, P], as in ONNX's
  /// GridSample. With in_pixels, coordinates count pixels instead of running from -1 to 1.
  grid_sample,

  // Quantised composites. Quantisation parameters (qparams) are a scale and a zero point for u8,
  // side by side as f32.
  /// (x, scale, zero: an integer): round(x / scale) + zero, saturated to the type of `zero`. The
  /// other operands broadcast to the first, as in `dequantize`.
  quantize,
  dequantize,   ///< (q, scale: any number, zero: as q): (q - zero) * scale, in the scale's type.
  choose_grid,  ///< (x: f32): the finest qparams, [2], that span 0 and all of x. Zeros give 1, 0.
  /// (x: f32 [..., K], qparams: [2] or [..., 2], w: i8 or u8 [K, N], scale: f32 [N], zero: [N]):
  /// the matmul of x, each row quantised with its qparams, and the dequantised w. The sums are in
  /// i32.
  quantized_matmul,
  /// (x: f32, qparams: [2], w: i8 or u8 [out, C, window...], scale: f32 [out], zero: [out]) with
  /// the attributes of a window: the convolution of x, quantised with the qparams, and the
  /// dequantised w.
  quantized_conv,
  /// (x: [..., K], w: u8 [N, blocks, bytes], scale: real [N, blocks], zero: the same or rank 0)
  /// {bits: 2, 4 or 8, int8?}: x times the transpose of the dequantised w, whose bytes hold
  /// unsigned fields, lowest first. Fields past K are padding. With int8, a back end may round each
  /// block of x to 8 bits.
  packed_matmul,

  /// (x: [T, B, gates × H], weights: [H, gates × H], bias: [gates × H], states: [S, B, H], then
  /// any of lengths: i64 [B] and peepholes: [3H]) {cell: rnn, gru or lstm, reverse?, linear_first?,
  /// coupled?}: one direction of ONNX's operator of that name, whose inputs have been multiplied
  /// by their weights. It gives [T + S, B, H]: the output of each step, with zeros past a length,
  /// and then the last states. The real `clip` and the texts f, g and h, each with reals such as
  /// f_alpha and f_beta, are there only if they are not the defaults. It expands to a loop.
  recurrence,
};

/// The element types that an operator takes.
enum class Domain : std::uint8_t { any, number, real, bits };

struct OpInfo {
  Op op;
  /// Names the operator in the text form and across the plugin ABI.
  std::string_view name;
  int min_inputs;
  int max_inputs;
  Domain domain;
  bool elementwise = false;
  /// Whether a back end may decline it and get its decomposition instead.
  bool composite = false;
};

std::span<const OpInfo> all_ops();
const OpInfo& info(Op op);
std::optional<Op> op_named(std::string_view name);
inline void append(std::string& text, Op op) { text += info(op).name; }

inline bool is_host(Op op) { return op <= Op::result; }
/// The composites that move or blend elements at computed positions.
inline bool picks_elements(Op op) { return op >= Op::arg_max && op <= Op::grid_sample; }
inline bool is_reduction(Op op) { return op >= Op::reduce_sum && op <= Op::reduce_max; }

}  // namespace plait::ir
