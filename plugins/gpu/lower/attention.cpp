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

void measure(kernels::Attention& attention, const sdk::FusedAttention& fused,
             const sdk::Shapes& shapes) {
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
  for (std::size_t i = 0; i < (fused.pages ? 1 : 3); ++i)
    add(in_order(kernels::broadcast_strides(shapes.inputs[i], rank), operands[i]));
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

void add_attention(Compilation& compilation, const sdk::FusedAttention& fused) {
  const ir::Node& node = *fused.node;
  Draft draft(compilation, node);
  fused.set_operands(draft.spec);
  const ir::Dim& width = compilation.graph().shape(node.output).back();
  std::vector<AttentionForm> forms;
  for (const Method method : compilation.traits.is_cpu
                                 ? std::vector{Method::rows}
                                 : std::vector{Method::tiles, Method::spans, Method::join}) {
    forms.push_back({method, compilation.dtype(node.output), compilation.rank(node.output) - 2,
                     width.is_constant() ? width.constant() : 0,
                     fused.pages ? std::optional(fused.pages->dtype) : std::nullopt});
    draft.build(kernels::attention_source(forms.back()));
  }
  const kernels::Attention settings{.has_bias = node.inputs.size() == 4,
                                    .zero_nan = node.attrs.flag("zero_nan"),
                                    .selects = node.attrs.flag("selects"),
                                    .scale = static_cast<float>(node.attrs.real("scale"))};
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    kernels::Attention attention = settings;
    measure(attention, fused, shapes);
    const auto add = [&](int form, Buffer partial) {
      std::vector buffers{input(0), input(1), input(2), settings.has_bias ? input(3) : Buffer(),
                          kOutput,  partial};
      if (const std::int64_t count = std::ssize(shapes.inputs); fused.pages)
        buffers.insert(buffers.end(),
                       {input(count - 3), input(count - 2), input(count - 1), kFault});
      launches.add(form, std::move(buffers), kernels::attention_grid(forms[form], attention));
    };
    if (forms.size() == 1 || !kernels::has_few_queries(attention)) return add(0, {});
    const std::int64_t bytes = kernels::partial_bytes(attention);
    const Buffer partial = launches.scratch(bytes);
    add(1, partial);
    if (bytes > 0) add(2, partial);
  });
}

}  // namespace plait::gpu::steps
