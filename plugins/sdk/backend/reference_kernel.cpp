// The reference kernels as a step: all of the `reference` device, and any back end's last resort.
#include "base/charge.h"
#include "kernels/reference/checkpoint.h"
#include "plugins/sdk/backend/lowering.h"

namespace plait::sdk {
namespace {

class ReferenceKernel {
 public:
  struct Params {
    std::vector<std::vector<std::int64_t>> inputs;
    std::vector<std::int64_t> output;
    std::vector<std::int64_t> symbolic_attrs;
  };

  ReferenceKernel(const ir::Graph& graph, const ir::Node& node)
      : op_(node.op), attrs_(node.attrs), output_dtype_(graph.type(node.output).dtype) {
    for (const ir::ValueId input : node.inputs) input_dtypes_.push_back(graph.type(input).dtype);
  }

  void update(Params& params, const Shapes& shapes) const {
    params.inputs.reserve(input_dtypes_.size());
    for (const Extents input : shapes.inputs)
      params.inputs.emplace_back(input.begin(), input.end());
    params.output.assign(shapes.outputs[0].begin(), shapes.outputs[0].end());
    params.symbolic_attrs.assign(shapes.scalars.begin(), shapes.scalars.end());
  }

  void run(const Params& params, const Bindings& io, Workspace& workspace) const {
    std::vector<ir::ConstView> inputs;
    inputs.reserve(input_dtypes_.size());
    for (std::size_t i = 0; i < input_dtypes_.size(); ++i) {
      inputs.push_back({input_dtypes_[i], params.inputs[i], io.inputs[i]});
    }
    const ir::View output{output_dtype_, params.output, io.outputs[0]};
    const reference::Checkpoint checkpoint = [&] { workspace.threads().check_cancelled(); };
    const base::Charge charge(base::Use::requests,
                              reference::working_bytes({op_, attrs_, inputs, output}));
    if (params.symbolic_attrs.empty()) {
      reference::evaluate_with({op_, attrs_, inputs, output}, checkpoint);
    } else {
      reference::evaluate_with({op_, attrs_.resolved(params.symbolic_attrs), inputs, output},
                               checkpoint);
    }
  }

 private:
  ir::Op op_;
  ir::Attrs attrs_;
  std::vector<ir::DType> input_dtypes_;
  ir::DType output_dtype_;
};

int row_axes(const ir::Graph& graph, const ir::Node& node) {
  if (ir::info(node.op).elementwise) return elementwise_row_axes(graph, node.inputs, node.output);
  const bool by_weights = node.op == ir::Op::matmul && !graph.is_constant(node.inputs[0]) &&
                          graph.is_constant(node.inputs[1]) &&
                          graph.type(node.inputs[1]).rank() == 2;
  return by_weights ? graph.type(node.output).rank() - 1 : 0;
}

}  // namespace

void Lowering::add_reference(const ir::Node& node) {
  if (node.op == ir::Op::reshape) {
    alias(node.output, node.inputs[0]);
    return;
  }
  add({.kernel = "reference " + std::string(ir::info(node.op).name),
       .node = node.name,
       .inputs = node.inputs,
       .outputs = {node.output},
       .scalars = node.attrs.symbolic_dims(),
       .row_axes = row_axes(graph_, node),
       .flops = flops_of(graph_, node)},
      ReferenceKernel(graph_, node));
}

}  // namespace plait::sdk
