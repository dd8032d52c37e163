// Casts between f32 and the types of 8 and 16 bits.
#include <optional>

#include "kernels/cpu/convert.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/narrow.h"
#include "plugins/cpu/split.h"

namespace plait::cpu {
namespace {

std::optional<Narrow> narrow_type(ir::DType dtype) {
  switch (dtype) {
    case ir::DType::f16: return Narrow::f16;
    case ir::DType::bf16: return Narrow::bf16;
    case ir::DType::u8: return Narrow::u8;
    case ir::DType::i8: return Narrow::i8;
    default: return std::nullopt;
  }
}

class NarrowCastKernel {
 public:
  struct Params {
    std::int64_t elements = 0;
  };

  NarrowCastKernel(Narrow type, bool widens) : type_(type), widens_(widens) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.elements = volume(shapes.outputs[0]);
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.elements}, kElementWork / 4,
          [&](Range elements, int /*thread*/) {
            if (widens_) {
              widen(type_, io.inputs[0], io.output<float>(), elements);
            } else {
              narrow(type_, io.input<float>(0), io.outputs[0], elements);
            }
          });
  }

 private:
  Narrow type_;
  bool widens_;
};

}  // namespace

bool is_narrow_cast(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != ir::Op::cast) return false;
  const ir::DType from = graph.type(node.inputs[0]).dtype;
  const ir::DType to = graph.type(node.output).dtype;
  return (from == ir::DType::f32 && narrow_type(to)) || (to == ir::DType::f32 && narrow_type(from));
}

void add_narrow_cast(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const bool widens = graph.type(node.output).dtype == ir::DType::f32;
  const Narrow type = *narrow_type(graph.type(widens ? node.inputs[0] : node.output).dtype);
  compilation.lowering.add(spec_of(graph, node, graph.type(node.output).rank()),
                           NarrowCastKernel(type, widens));
}

}  // namespace plait::cpu
