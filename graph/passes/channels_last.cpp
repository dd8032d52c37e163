#include "graph/passes/channels_last.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/passes/pass.h"

namespace plait::ir {
namespace {

using Axes = std::vector<std::int64_t>;

/// Puts what is listed for [N, C, spatial...] in the order [N, spatial..., C].
template <class List>
List in_last_order(List list) {
  std::rotate(list.begin() + 1, list.begin() + 2, list.end());
  return list;
}

std::int64_t axis_in_last_order(std::int64_t axis, int rank) {
  if (axis == 0) return 0;
  return axis == 1 ? rank - 1 : axis - 1;
}

Axes identity(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Whether the two layouts order the elements alike.
bool layouts_agree(const Shape& channels_first) {
  return channels_first[1] == 1 || product(std::span(channels_first).subspan(2)) == 1;
}

/// Replaces a node by its channels-last form and a transposition back. A later node that also goes
/// channels-last reads from before that transposition, which then dies.
class Converter {
 public:
  std::optional<ValueId> convert(Rewriter& b, Node node, bool wanted) {
    const Shape shape = b.shape(node.output);
    const int rank = static_cast<int>(shape.size());
    const bool is_window =
        node.op == Op::conv || node.op == Op::max_pool || node.op == Op::avg_pool;
    const bool every_input = info(node.op).elementwise || node.op == Op::concat;
    const std::span<ValueId> images =
        std::span(node.inputs)
            .first(every_input ? node.inputs.size() : std::min<std::size_t>(node.inputs.size(), 1));
    const bool follows = std::ranges::any_of(
        images, [&](ValueId id) { return last_forms_.contains(id) && b.rank(id) == rank; });
    if (is_window ? !wanted || node.attrs.flag("channels_last") : !follows) return std::nullopt;

    if (is_window) {
      node.attrs.set({"channels_last", 1});
    } else if (is_reduction(node.op)) {
      Axes axes = node.attrs.integers("axes");
      for (std::int64_t& axis : axes) axis = axis_in_last_order(axis, rank);
      std::ranges::sort(axes);
      node.attrs.set({"axes", axes});
    } else if (node.op == Op::concat) {
      node.attrs.set({"axis", axis_in_last_order(node.attrs.integer("axis"), rank)});
    } else if (node.op == Op::pad) {
      for (const char* side : {"before", "after"}) {
        node.attrs.set({side, in_last_order(node.attrs.dims(side))});
      }
    } else if (!every_input) {
      return std::nullopt;
    }
    for (ValueId& image : images) image = to_last(b, image, rank);
    return to_first(b, b.add(node.op, node.inputs, node.attrs), shape);
  }

 private:
  ValueId to_last(Rewriter& b, ValueId x, int rank) const {
    Shape shape = b.shape(x);
    if (shape.empty()) return x;
    if (last_forms_.contains(x) && b.rank(x) == rank) return last_forms_.at(x);
    shape.insert(shape.begin(), rank - shape.size(), 1);
    if (!layouts_agree(shape))
      return b.transpose(b.reshape(x, shape), in_last_order(identity(rank)));
    if (!b.graph().is_constant(x)) return b.reshape(x, in_last_order(shape));
    return b.constant({b.dtype(x), in_last_order(shape)}, b.graph().values[x].data);
  }

  ValueId to_first(Rewriter& b, ValueId last, const Shape& shape) {
    Axes perm = identity(b.rank(last));
    std::rotate(perm.begin() + 1, perm.end() - 1, perm.end());
    const ValueId first = layouts_agree(shape) ? b.reshape(last, shape) : b.transpose(last, perm);
    last_forms_[first] = last;
    return first;
  }

  std::map<ValueId, ValueId> last_forms_;
};

}  // namespace

void use_channels_last(Graph& graph, const std::function<bool(const Graph&, const Node&)>& wanted) {
  Converter converter;
  rewrite(graph, [&](Rewriter& b, const Node& node) {
    return converter.convert(b, node, wanted(b.graph(), node));
  });
}

}  // namespace plait::ir
