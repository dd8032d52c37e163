#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

/// Whether a constant, broadcast against a convolution's output, varies only along `channel_axis`.
bool is_per_channel(const Shape& constant, const Shape& output, int channel_axis) {
  if (constant.size() > output.size()) return false;
  const std::size_t lead = output.size() - constant.size();
  for (std::size_t i = 0; i < constant.size(); ++i) {
    const bool on_channels =
        std::cmp_equal(lead + i, channel_axis) && constant[i] == output[lead + i];
    if (constant[i] != 1 && !on_channels) return false;
  }
  return true;
}

std::optional<ValueId> fold_scale(Rewriter& b, const Node& node) {
  if (node.op != Op::mul && node.op != Op::add) return std::nullopt;
  const auto operands = split_constant(b.graph(), node);
  if (!operands) return std::nullopt;
  const auto [x, constant] = *operands;
  const Node* found = b.graph().producer(x, Op::conv);
  if (found == nullptr || !b.has_one_use(x)) return std::nullopt;
  Node conv = *found;
  const Shape shape = b.shape(x);
  const int channel_axis = conv.attrs.flag("channels_last") ? b.rank(x) - 1 : 1;
  if (!constants_of(b.shape(conv.inputs[1])) ||
      !is_per_channel(b.shape(constant), shape, channel_axis)) {
    return std::nullopt;
  }

  if (node.op == Op::mul && !merges_safely(b.graph(), constant)) return std::nullopt;

  b.set_name(conv.name);
  const Dim& channels = shape[channel_axis];
  const ValueId factors =
      b.broadcast(b.reshape(constant, {product(b.shape(constant))}), {channels});
  if (node.op == Op::mul) {
    Shape per_filter(shape.size(), 1);
    per_filter[0] = channels;
    conv.inputs[1] = b.add(Op::mul, {conv.inputs[1], b.reshape(factors, per_filter)});
  }
  if (conv.inputs.size() == 3) {
    conv.inputs[2] = b.add(node.op, {conv.inputs[2], factors});
  } else if (node.op == Op::add) {
    conv.inputs.push_back(factors);
  }
  return b.add(Op::conv, conv.inputs, conv.attrs);
}

}  // namespace

void fold_scales(Graph& graph) { rewrite(graph, fold_scale); }

}  // namespace plait::ir
