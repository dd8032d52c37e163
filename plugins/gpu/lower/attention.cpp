#include "kernels/gpu/attention.h"

#include "plugins/gpu/lower/steps.h"

namespace plait::gpu::steps {
namespace {

using kernels::AttentionForm;
using kernels::Sizes;
using Method = AttentionForm::Method;

Sizes in_order(sdk::Extents list, const ir::Permuted& operand) {
  Sizes ordered;
  for (const std::int64_t axis : operand.axes) ordered.push_back(list[axis]);
  return ordered;
}

/// Also moves the buffers of q, k and v to their first heads.
void measure(kernels::Attention& attention, const sdk::FusedAttention& fused,
             const HeadsOfOperands& heads, const sdk::Shapes& shapes, std::span<Buffer> buffers,
             std::int64_t element_bytes) {
  const std::array<ir::Permuted, 4>& operands = fused.operands;
  const Sizes y = in_order(shapes.outputs[0], operands[3]);
  const std::size_t rank = y.size();
  attention.queries = y[rank - 2];
  attention.head_size = shapes.inputs[0].back();
  attention.width = y.back();
  attention.heads.sizes.assign(y.begin(), y.end() - 2);
  const auto add = [&](Sizes strides) {
    attention.rows.push_back(strides[rank - 2]);
    strides.resize(rank - 2);
    attention.heads.strides.push_back(std::move(strides));
  };
  for (std::size_t i = 0; i < (fused.pages ? 1 : 3); ++i) {
    Sizes strides = kernels::broadcast_strides(shapes.inputs[i], rank);
    if (const std::optional<Heads>& own = heads[i]) {
      buffers[i].offset = own->first * strides[own->axis] * element_bytes;
      if (own->count == 1) strides[own->axis] = 0;
    }
    add(in_order(strides, operands[i]));
  }
  if (fused.pages) {
    for (const ir::PagedOperand& operand : fused.pages->operands) {
      attention.rows.push_back(operand.row);
      attention.heads.strides.push_back(operand.strides);
    }
    attention.past = shapes.inputs.back()[0];
    attention.pool_rows = shapes.inputs.end()[-2][1];
    if (attention.past > 0 && attention.pool_rows == 0)
      base::fail(base::Code::invalid_argument, "an index is out of range: the axis is empty");
  }
  attention.keys = fused.pages ? attention.past + shapes.inputs[2][1]
                               : in_order(shapes.inputs[2], operands[2])[rank - 2];
  const Sizes bias =
      kernels::broadcast_strides(attention.has_bias ? shapes.inputs[3] : sdk::Extents(), rank);
  attention.bias_step = bias.back();
  add(bias);
  add(in_order(kernels::broadcast_strides(shapes.outputs[0], rank), operands[3]));
}

}  // namespace

void add_attention(Compilation& compilation, const sdk::FusedAttention& fused,
                   const HeadsOfOperands& heads) {
  const ir::Node& node = *fused.node;
  Draft draft(compilation, node);
  fused.set_operands(draft.spec);
  const auto width_of = [&](ir::ValueId id) {
    const ir::Dim& width = compilation.graph().shape(id).back();
    return width.is_constant() ? width.constant() : 0;
  };
  const AttentionForm form{Method::tiles,
                           compilation.dtype(node.output),
                           compilation.rank(node.output) - 2,
                           width_of(node.inputs[0]),
                           width_of(node.output),
                           fused.pages ? std::optional(fused.pages->dtype) : std::nullopt};
  std::array forms{form, form, form};
  if (compilation.traits.has_tensor_cores && kernels::suits_tensor_cores(form))
    forms[0].method = Method::tensor_cores;
  forms[1].method = Method::spans;
  forms[2].method = Method::join;
  for (const AttentionForm& each : forms) draft.build(kernels::attention_source(each));
  const kernels::Attention settings{.has_bias = node.inputs.size() == 4,
                                    .zero_nan = node.attrs.flag("zero_nan"),
                                    .selects = node.attrs.flag("selects"),
                                    .scale = static_cast<float>(node.attrs.real("scale"))};
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    kernels::Attention attention = settings;
    std::vector buffers{input(0), input(1), input(2), settings.has_bias ? input(3) : Buffer(),
                        kOutput,  Buffer()};
    measure(attention, fused, heads, shapes, buffers,
            static_cast<std::int64_t>(size_of(form.dtype)));
    if (const std::int64_t count = std::ssize(shapes.inputs); fused.pages)
      buffers.insert(buffers.end(), {input(count - 3), input(count - 2), input(count - 1), kFault});
    const auto add = [&](int method) {
      launches.add(method, buffers, kernels::attention_grid(forms[method], attention));
    };
    if (!kernels::has_few_queries(attention)) return add(0);
    const std::int64_t bytes = kernels::partial_bytes(attention);
    if (bytes > 0) buffers[5] = launches.scratch(bytes);
    add(1);
    if (bytes > 0) add(2);
  });
}

}  // namespace plait::gpu::steps
