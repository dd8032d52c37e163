#include "plugins/cuda/dnn_planner.h"

#include <algorithm>
#include <numeric>

namespace plait::cuda::dnn {
namespace {

constexpr std::int64_t kTypicalBatch = 32;
// Of an image whose sizes vary.
constexpr std::int64_t kTypicalSteps = 56;
// A batch that needs more goes in halves.
constexpr std::int64_t kMostWorkspace = 256 << 20;
constexpr std::size_t kMostCandidates = 32;
constexpr std::size_t kMostKnobs = 64;

}  // namespace

void check(const char* function, int status) {
  if (status == 0) return;
  const std::string call = base::str(function, " gave cuDNN error ", status);
  if (status == kHostAllocFailed || status == kDeviceAllocFailed)
    base::fail(base::Code::out_of_memory, "out of device memory (", call, ")");
  base::fail(status / 1000 * 1000 == kNotSupported ? base::Code::unsupported : base::Code::internal,
             call);
}

/// Its sizes have the channels second, and its memory has them last.
Handle Planner::tensor(Descriptors& parts, std::int64_t id, const Sizes& sizes) const {
  const auto [count, channels, height, width] = sizes;
  // In a group it lies behind other requests' tensors, whose images may have other sizes.
  const bool is_fixed = shape_.image[0] != 0 && shape_.image[1] != 0;
  const std::int64_t alignment =
      id == w || id >= inner
          ? 16
          : std::gcd(16, bytes({1, channels, is_fixed ? height : 1, is_fixed ? width : 1}));
  return parts.make(Kind::tensor,
                    {{Key::tensor_type, Type::data_type,
                      id >= inner || shape_.dtype == ir::DType::f32 ? kF32 : kF16},
                     {Key::tensor_sizes, Type::i64, sizes},
                     {Key::tensor_strides, Type::i64,
                      Sizes{height * width * channels, 1, width * channels, channels}},
                     {Key::tensor_id, Type::i64, id},
                     {Key::tensor_alignment, Type::i64, alignment},
                     {Key::tensor_is_virtual, Type::boolean, id >= inner}});
}

/// The residual comes before the bias, as the precompiled engines want it.
Handle Planner::graph(Descriptors& parts, Handle handle, std::int64_t batch, Image image) const {
  const auto [has_bias, has_residual, has_relu] = shape_.epilogue;
  int left = int{has_bias} + int{has_residual} + int{has_relu};
  const auto next_result = [&] {
    return tensor(parts, left == 0 ? y : inner + --left, output(batch, image));
  };
  Handle window = parts.make(Kind::convolution,
                             {{Key::convolution_precision, Type::data_type, kF32},
                              {Key::convolution_mode, Type::convolution_mode, kCrossCorrelation},
                              {Key::spatial_axes, Type::i64, std::int64_t{2}},
                              {Key::pads_before, Type::i64, shape_.pads},
                              {Key::pads_after, Type::i64, shape_.pads},
                              {Key::dilations, Type::i64, shape_.dilations},
                              {Key::strides, Type::i64, shape_.strides}});
  Handle weights =
      tensor(parts, w,
             {shape_.filters, shape_.channels / shape_.groups, shape_.window[0], shape_.window[1]});
  Handle result = next_result();
  std::vector<Handle> nodes{
      parts.make(Kind::convolution_node,
                 {{Key::convolution_x, Type::descriptor, tensor(parts, x, input(batch, image))},
                  {Key::convolution_w, Type::descriptor, weights},
                  {Key::convolution_y, Type::descriptor, result},
                  {Key::convolution, Type::descriptor, window},
                  {Key::alpha, Type::f32, 1.0F},
                  {Key::beta, Type::f32, 0.0F}})};
  const auto apply = [&](int mode, const std::vector<Handle>& operand) {
    Handle function =
        parts.make(Kind::pointwise, {{Key::pointwise_mode, Type::pointwise_mode, mode},
                                     {Key::pointwise_precision, Type::data_type, kF32},
                                     {Key::pointwise_nan, Type::nan_mode,
                                      mode == kRelu ? std::vector{kKeepNan} : std::vector<int>()}});
    Handle before = std::exchange(result, next_result());
    nodes.push_back(
        parts.make(Kind::pointwise_node, {{Key::pointwise, Type::descriptor, function},
                                          {Key::pointwise_x, Type::descriptor, before},
                                          {Key::pointwise_b, Type::descriptor, operand},
                                          {Key::pointwise_y, Type::descriptor, result}}));
  };
  if (has_residual) apply(kAdd, {tensor(parts, residual, output(batch, image))});
  if (has_bias) apply(kAdd, {tensor(parts, bias, {1, shape_.filters, 1, 1})});
  if (has_relu) apply(kRelu, {});
  return parts.make(Kind::graph, {{Key::graph_nodes, Type::descriptor, nodes},
                                  {Key::graph_handle, Type::handle, handle}});
}

Plan Planner::plan_for(Handle handle, const Engine& engine, std::int64_t batch, Image image) const
    try {
  Plan plan;
  Descriptors& parts = plan.parts;
  Handle chosen = parts.make(
      Kind::engine, {{Key::engine_graph, Type::descriptor, graph(parts, handle, batch, image)},
                     {Key::engine_index, Type::i64, engine.index}});
  std::vector<Handle> knobs;
  for (const auto& [type, value] : engine.knobs) {
    knobs.push_back(parts.make(
        Kind::knob, {{Key::knob_type, Type::knob, type}, {Key::knob_value, Type::i64, value}}));
  }
  Handle configuration =
      parts.make(Kind::configuration, {{Key::configuration_engine, Type::descriptor, chosen},
                                       {Key::configuration_knobs, Type::descriptor, knobs}});
  Handle made = parts.make(Kind::plan, {{Key::plan_configuration, Type::descriptor, configuration},
                                        {Key::plan_handle, Type::handle, handle}});
  plan.workspace_bytes = read_one<std::int64_t>(made, Key::plan_workspace, Type::i64);
  if (plan.workspace_bytes <= kMostWorkspace) plan.handle = made;
  return plan;
} catch (const base::Fault& fault) {
  if (fault.code() != base::Code::unsupported) throw;
  return {};
}

/// Null for one that rounds, transforms or reorders sums, or that compiles code for each shape.
std::optional<Engine> Planner::acceptable(Handle configuration) const {
  Descriptors parts;
  Handle engine = parts.read(configuration, Key::configuration_engine, Kind::engine, 1).at(0);
  for (const int note : read(engine, Key::engine_numerical_notes, Type::numerical_note,
                             std::vector<int>(kMostKnobs))) {
    if (note != kStrictNan && (note != kTensorCore || !may_use_tensor_cores_)) return std::nullopt;
  }
  if (std::ranges::count(read(engine, Key::engine_behaviour_notes, Type::behaviour_note,
                              std::vector<int>(kMostKnobs)),
                         kRuntimeCompilation) > 0)
    return std::nullopt;
  Engine found{read_one<std::int64_t>(engine, Key::engine_index, Type::i64)};
  for (Handle knob : parts.read(configuration, Key::configuration_knobs, Kind::knob, kMostKnobs)) {
    const auto [type, value] =
        found.knobs.emplace_back(read_one<int>(knob, Key::knob_type, Type::knob),
                                 read_one<std::int64_t>(knob, Key::knob_value, Type::i64));
    if (type == kStreamK && value != 0) return std::nullopt;
  }
  return found;
}

Engine Planner::choose(Handle handle) const {
  const Image image = sample_image(shape_, kTypicalSteps);
  for (const std::int64_t batch : {kTypicalBatch, kTypicalBatch / 4, std::int64_t{1}}) {
    for (const int mode : {kInstant, kFallback}) {
      Descriptors parts;
      Handle advice =
          parts.make(Kind::heuristics,
                     {{Key::heuristics_graph, Type::descriptor, graph(parts, handle, batch, image)},
                      {Key::heuristics_mode, Type::heuristics_mode, mode}});
      for (Handle configuration :
           parts.read(advice, Key::heuristics_results, Kind::configuration, kMostCandidates)) {
        const std::optional<Engine> engine = acceptable(configuration);
        const auto runs = [&](std::int64_t count, Image sizes) {
          return plan_for(handle, *engine, count, sizes).handle != nullptr;
        };
        if (engine && runs(batch, image) && runs(1, sample_image(shape_, kTrialSteps)))
          return *engine;
      }
    }
  }
  base::fail(base::Code::unsupported, "cuDNN has no engine for images of ", image);
}

}  // namespace plait::cuda::dnn
