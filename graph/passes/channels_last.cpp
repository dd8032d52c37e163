#include "graph/passes/channels_last.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/passes/fusion.h"
#include "graph/passes/pass.h"

namespace plait::ir {
namespace {

using Axes = std::vector<std::int64_t>;
using Found = std::optional<ValueId>;

Axes identity(std::size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Where the axes [N, C, spatial...] lie in [N, spatial..., C].
Axes channels_last_axes(std::size_t rank) {
  Axes axes = identity(rank);
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return axes;
}

/// Puts what is listed for each axis in the order in which the axes are stored.
template <class List>
List in_stored_order(const List& list, const Axes& axes) {
  List stored(list.size());
  for (std::size_t i = 0; i < list.size(); ++i) stored[axes[i]] = list[i];
  return stored;
}

bool is_window(const Node& node) {
  return node.op == Op::conv || node.op == Op::quantized_conv || node.op == Op::max_pool ||
         node.op == Op::avg_pool;
}

/// Axes of a reshape's operand, and the axes of its result that hold the same elements.
struct Group {
  Axes from;
  Axes to;
};

/// The finest such groups that the sizes prove.
std::vector<Group> groups_of(const Shape& from, const Shape& to) {
  std::vector<Group> groups;
  std::size_t i = 0;
  std::size_t j = 0;
  while (i < from.size() || j < to.size()) {
    std::size_t from_end = from.size();
    std::size_t to_end = to.size();
    for (std::size_t a = from.size(); a > i; --a) {
      const Dim size = product(std::span(from).subspan(i, a - i));
      for (std::size_t c = to.size(); c > j; --c) {
        if (size != product(std::span(to).subspan(j, c - j))) continue;
        from_end = a;
        to_end = c;
      }
    }
    // Axes that one side has left over go with the last group.
    if (groups.empty() || (i < from.size() && j < to.size())) groups.emplace_back();
    for (; i < from_end; ++i) groups.back().from.push_back(static_cast<std::int64_t>(i));
    for (; j < to_end; ++j) groups.back().to.push_back(static_cast<std::int64_t>(j));
  }
  return groups;
}

/// Replaces a node by one that works on its operands as they are stored, and a transposition back.
/// A later node that does likewise reads from before that transposition, which then dies.
class Converter {
 public:
  Found convert(Rewriter& b, Node node, bool wanted) {
    if (is_window(node)) {
      if (!wanted || node.attrs.flag("channels_last")) return std::nullopt;
      node.attrs.set({"channels_last", 1});
      return follow(b, node, 1, channels_last_axes(b.rank(node.output)));
    }
    if (const Found scaled = scale_groups(b, node)) return scaled;
    if (info(node.op).elementwise || node.op == Op::concat) {
      const Permuted* leader = leader_of(b, node);
      if (leader == nullptr) return std::nullopt;
      if (node.op == Op::concat) node.attrs.set({"axis", leader->axes[node.attrs.integer("axis")]});
      return follow(b, node, node.inputs.size(), leader->axes);
    }
    if (node.op == Op::transpose) return transpose(b, node);
    if (node.op == Op::reshape && grouped_.contains(node.inputs[0]) &&
        b.shape(grouped_.at(node.inputs[0])) == b.shape(node.output))
      return grouped_.at(node.inputs[0]);
    if (node.op == Op::reshape && splits_channels(b, node.inputs[0], b.shape(node.output))) {
      const Found whole = reshape(b, node, Permuted(forms_.at(node.inputs[0])));
      if (whole != node.inputs[0]) grouped_[whole.value_or(node.output)] = node.inputs[0];
      return whole;
    }
    if (node.op == Op::layer_norm && node.inputs.size() == 1) return normalise(b, node);
    if (node.inputs.empty() || !forms_.contains(node.inputs[0])) return std::nullopt;
    const Permuted form = forms_.at(node.inputs[0]);
    if (node.op == Op::reshape) return reshape(b, node, form);
    if (b.rank(node.output) != std::ssize(form.axes) || !renumber_axes(node, form.axes)) {
      return std::nullopt;
    }
    return follow(b, node, 1, form.axes);
  }

 private:
  /// Adds a node that follows its operands' layout.
  ValueId add(Rewriter& b, Op op, std::vector<ValueId> inputs, Attrs attrs = {}) {
    const ValueId plain = b.add(op, std::move(inputs), std::move(attrs));
    return convert(b, *b.graph().producer(plain), false).value_or(plain);
  }

  bool is_image(const Rewriter& b, ValueId x) const {
    const auto form = forms_.find(x);
    return form != forms_.end() && b.rank(x) >= 3 && b.dtype(x) == DType::f32 &&
           form->second.axes == channels_last_axes(b.rank(x));
  }

  /// Whether `shape` is [N, groups, ...] for the channels of an image, as in group normalisation.
  bool splits_channels(const Rewriter& b, ValueId x, const Shape& shape) const {
    if (!is_image(b, x) || shape.size() < 3 || shape[0] != b.shape(x)[0]) return false;
    const auto sizes = constants_of(Shape{b.shape(x)[1], shape[1]});
    return sizes && (*sizes)[1] > 0 && (*sizes)[0] > 0 && (*sizes)[0] % (*sizes)[1] == 0;
  }

  /// Repeats the elements of [N, groups], or of [1, groups], for each channel of an image.
  static ValueId per_channel(Rewriter& b, ValueId x, const Shape& image) {
    const Shape own = b.shape(x);
    const ValueId repeated = b.broadcast(b.reshape(x, {own[0], own[1], 1}),
                                         {own[0], own[1], floor_div(image[1], own[1])});
    Shape shape(image.size(), 1);
    shape[0] = own[0];
    shape[1] = image[1];
    return b.reshape(repeated, shape);
  }

  ValueId as_groups(Rewriter& b, ValueId image, const Shape& shape) {
    const ValueId value = b.reshape(image, shape);
    if (value != image) grouped_[value] = image;
    return value;
  }

  /// Instance or group normalisation, as sums over the pixels of each channel.
  Found normalise(Rewriter& b, const Node& node) {
    const auto found = grouped_.find(node.inputs[0]);
    const ValueId x = found != grouped_.end() ? found->second : node.inputs[0];
    if (!is_image(b, x) || node.attrs.integer("axis") != 2) return std::nullopt;
    const Shape image = b.shape(x);
    const Shape shape = b.shape(node.output);
    Axes pixels = identity(image.size());
    pixels.erase(pixels.begin(), pixels.begin() + 2);
    const auto mean = [&](ValueId id) {
      const ValueId means = add(b, Op::reduce_mean, {id}, {{"axes", pixels}});
      if (shape[1] == image[1]) return means;
      const ValueId groups = b.reshape(means, {image[0], shape[1], floor_div(image[1], shape[1])});
      return per_channel(b, b.add(Op::reduce_mean, {groups}, {{"axes", 2}}), image);
    };
    // A large mean is rounded; centring a second time takes that error out.
    const ValueId rough = add(b, Op::sub, {x, mean(x)});
    const ValueId centred = add(b, Op::sub, {rough, mean(rough)});
    const ValueId epsilon = b.scalar(DType::f32, node.attrs.real("epsilon"));
    const ValueId spread =
        add(b, Op::sqrt, {add(b, Op::add, {mean(add(b, Op::mul, {centred, centred})), epsilon})});
    const ValueId factor = add(b, Op::div, {b.scalar(DType::f32, 1), spread});
    return as_groups(b, add(b, Op::mul, {centred, factor}), shape);
  }

  /// A sum or a product of groups and a constant for each.
  Found scale_groups(Rewriter& b, const Node& node) {
    if ((node.op != Op::add && node.op != Op::mul) || !grouped_.contains(node.inputs[0]) ||
        !b.graph().is_constant(node.inputs[1]))
      return std::nullopt;
    const Shape shape = b.shape(node.output);
    const Shape given = b.shape(node.inputs[1]);
    if (shape != b.shape(node.inputs[0]) || given.size() + 1 < shape.size() ||
        product(given) != shape[1] || given[given.size() + 1 - shape.size()] != shape[1])
      return std::nullopt;
    const ValueId image = grouped_.at(node.inputs[0]);
    const ValueId numbers =
        per_channel(b, b.reshape(node.inputs[1], {1, shape[1]}), b.shape(image));
    return as_groups(b, add(b, node.op, {image, numbers}), shape);
  }

  /// The operand whose layout the others take. One that is broadcast does not impose it on a
  /// larger.
  const Permuted* leader_of(const Rewriter& b, const Node& node) const {
    const Shape& shape = b.graph().shape(node.output);
    const Permuted* small = nullptr;
    bool has_large = false;
    for (const ValueId id : node.inputs) {
      if (b.rank(id) != std::ssize(shape)) continue;
      const bool large =
          node.op == Op::concat ||
          std::ranges::equal(b.graph().shape(id), shape,
                             [](const Dim& own, const Dim& all) { return own != 1 || all == 1; });
      const auto form = forms_.find(id);
      if (form != forms_.end() && large) return &form->second;
      if (form != forms_.end()) small = &form->second;
      has_large = has_large || large;
    }
    return has_large ? nullptr : small;
  }

  /// Rewrites the attributes for an operand that is stored with those axes, if the node allows it.
  static bool renumber_axes(Node& node, const Axes& axes) {
    const auto reorder = [&](std::initializer_list<const char*> names) {
      for (const char* name : names)
        node.attrs.set({name, in_stored_order(node.attrs.dims(name), axes)});
      return true;
    };
    if (is_reduction(node.op) || node.op == Op::resample) {
      Axes reduced = node.attrs.integers("axes");
      for (std::int64_t& axis : reduced) axis = axes[axis];
      // A resampling lists its axes in the order of their tables.
      if (is_reduction(node.op)) std::ranges::sort(reduced);
      node.attrs.set({"axes", reduced});
      return true;
    }
    switch (node.op) {
      case Op::pad: return reorder({"before", "after"});
      case Op::slice: return reorder({"starts", "steps", "shape"});
      case Op::broadcast: return reorder({"shape"});
      case Op::gather:
      case Op::arg_max:
      case Op::cumsum: node.attrs.set({"axis", axes[node.attrs.integer("axis")]}); return true;
      default: return false;
    }
  }

  /// Adds the node with its first `count` operands stored with those axes, as its result then is.
  ValueId follow(Rewriter& b, Node node, std::size_t count, const Axes& axes) {
    for (ValueId& input : std::span(node.inputs).first(count)) input = stored_as(b, input, axes);
    return restored(b, {b.add(node.op, node.inputs, node.attrs), axes});
  }

  Found transpose(Rewriter& b, const Node& node) {
    const ValueId x = node.inputs[0];
    Axes axes = node.attrs.integers("perm");
    const auto form = forms_.find(x);
    if (form == forms_.end()) {
      // The model's own way back from channels last, as after a LayerNorm over the channels.
      if (axes.size() < 3 || axes != channels_last_axes(axes.size())) return std::nullopt;
      return restored(b, {x, axes});
    }
    for (std::int64_t& axis : axes) axis = form->second.axes[axis];
    return restored(b, {form->second.stored, axes});
  }

  /// Splits and merges the axes where they lie, moving whole rows if need be.
  Found reshape(Rewriter& b, const Node& node, const Permuted& form) {
    const Shape from = b.shape(node.inputs[0]);
    const Shape to = b.shape(node.output);
    if (product(from) == 0 || to.empty()) return std::nullopt;
    std::vector<Group> groups = groups_of(from, to);
    const auto place = [&](const Group& group) {
      std::int64_t innermost = -1;
      for (const std::int64_t axis : group.from) {
        if (from[axis] != 1) innermost = std::max(innermost, form.axes[axis]);
      }
      return innermost < 0 ? form.axes[group.from[0]] : innermost;
    };
    std::ranges::sort(groups, {}, place);

    Axes perm;
    Shape shape;
    Axes axes(to.size());
    for (const Group& group : groups) {
      for (const std::int64_t axis : group.from) perm.push_back(form.axes[axis]);
      for (const std::int64_t axis : group.to) {
        axes[axis] = std::ssize(shape);
        shape.push_back(to[axis]);
      }
    }
    // Where the last group's axes are not the last in memory, any order costs a transposition.
    const Shape stored = b.shape(form.stored);
    const auto last = perm.end() - std::ssize(groups.back().from);
    for (auto inner = last; inner != perm.end(); ++inner) {
      const auto is_within = [&](std::int64_t axis) { return axis > *inner && stored[axis] != 1; };
      if (stored[*inner] != 1 && std::any_of(perm.begin(), last, is_within)) return std::nullopt;
    }
    return restored(b, {b.reshape(b.transpose(form.stored, perm), shape), axes});
  }

  ValueId stored_as(Rewriter& b, ValueId x, const Axes& axes) const {
    Shape shape = b.shape(x);
    if (shape.empty()) return x;
    const auto form = forms_.find(x);
    if (form != forms_.end() && shape.size() == axes.size()) {
      return b.transpose(form->second.stored, in_stored_order(form->second.axes, axes));
    }
    shape.insert(shape.begin(), axes.size() - shape.size(), 1);
    if (b.graph().is_constant(x) && std::ranges::count(shape, Dim(1)) + 1 >= std::ssize(shape)) {
      return b.constant({b.dtype(x), in_stored_order(shape, axes)}, b.graph().values[x].data);
    }
    return b.transpose(b.reshape(x, shape), in_stored_order(identity(axes.size()), axes));
  }

  ValueId restored(Rewriter& b, const Permuted& form) {
    const ValueId value = b.transpose(form.stored, form.axes);
    if (value != form.stored) forms_[value] = form;
    return value;
  }

  std::map<ValueId, Permuted> forms_;
  /// For a reshape that `splits_channels`: the image.
  std::map<ValueId, ValueId> grouped_;
};

}  // namespace

bool use_channels_last(Graph& graph, const std::function<bool(const Graph&, const Node&)>& wanted) {
  const auto is_wanted = [&](const Node& node) { return is_window(node) && wanted(graph, node); };
  if (std::ranges::none_of(graph.nodes, is_wanted)) return false;
  Converter converter;
  rewrite(graph, [&](Rewriter& b, const Node& node) {
    return converter.convert(b, node, is_wanted(node));
  });
  return true;
}

}  // namespace plait::ir
