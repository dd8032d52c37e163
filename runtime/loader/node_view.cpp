#include "runtime/loader/node_view.h"

#include <algorithm>
#include <utility>

#include "runtime/process/status.h"

namespace plait::core {
namespace {

using base::Code;
using base::fail;

}  // namespace

NodeView::NodeView(const ir::Graph& graph, const ir::Node& node,
                   std::span<const ir::ValueId> outputs)
    : op_(ir::info(node.op).name), name_(node.name), input_ids_(node.inputs) {
  if (node.op == ir::Op::custom) {
    op_ = node.attrs.text("operator");
    for (const std::int64_t position : node.attrs.integers("absent")) {
      input_ids_.insert(input_ids_.begin() + position, kAbsent);
    }
  }
  for (const ir::ValueId id : input_ids_) inputs_.push_back(show_value(graph, id));
  for (const ir::ValueId id : outputs) outputs_.push_back(show_value(graph, id));
  show_attrs(node);
}

PlaitSize NodeView::show(const ir::Dim& dim) {
  if (dim.is_constant()) return {dim.constant(), 0};
  const auto [entry, added] = numbers_.try_emplace(dim, dims_.size());
  if (added) dims_.push_back(dim);
  return {entry->second, 1};
}

const PlaitOperand* NodeView::show_value(const ir::Graph& graph, ir::ValueId id) {
  auto& [operand, shape] = operands_.emplace_back();
  operand.size = sizeof(PlaitOperand);
  if (id == kAbsent) return &operand;
  for (const ir::Dim& dim : graph.shape(id)) shape.push_back(show(dim));
  operand = {sizeof(PlaitOperand), static_cast<std::int32_t>(graph.type(id).dtype), shape.size(),
             shape.data(), graph.values[id].data.get()};
  return &operand;
}

void NodeView::show_attrs(const ir::Node& node) {
  const bool custom = node.op == ir::Op::custom;
  for (const auto& [key, content] : node.attrs) {
    if (custom && !key.starts_with('@')) continue;
    const std::size_t start = custom ? 1 : 0;
    if (const auto* dims = std::get_if<ir::Shape>(&content)) {
      Attr& attr = attrs_[key.substr(start)];
      for (const ir::Dim& dim : *dims) attr.integers.push_back(show(dim));
      continue;
    }
    const std::size_t end = custom ? key.rfind('#') : key.size();
    const std::size_t index = custom ? std::stoul(key.substr(end + 1)) : 0;
    const auto put = [index](auto& list, auto element) {
      list.resize(std::max(list.size(), index + 1), element);
      list[index] = element;
    };
    Attr& attr = attrs_[key.substr(start, end - start)];
    const auto* real = std::get_if<double>(&content);
    real != nullptr ? put(attr.reals, *real)
                    : put(attr.texts, std::get<std::string>(content).c_str());
  }
  for (auto& [name, attr] : attrs_) {
    auto& [integers, reals, texts, shown] = attr;
    shown = {sizeof(PlaitNodeAttr), name.c_str()};
    if (!reals.empty()) {
      shown.count = reals.size();
      shown.reals = reals.data();
    } else if (!texts.empty()) {
      shown.count = texts.size();
      shown.texts = texts.data();
    } else {
      shown.count = integers.size();
      shown.integers = integers.data();
    }
    attr_list_.push_back(&shown);
  }
}

ir::Dim NodeView::read(PlaitSize size) const {
  if (size.symbolic == 0) return size.value;
  if (size.value < 0 || size.value >= std::ssize(dims_))
    fail(Code::internal, "the plugin used a size that is not of this node");
  return dims_[size.value];
}

ir::Shape NodeView::read(std::span<const PlaitSize> sizes) const {
  ir::Shape shape;
  for (const PlaitSize size : sizes) shape.push_back(read(size));
  return shape;
}

template <class Body>
void NodeView::deferring(void* context, const Body& body) noexcept {
  auto& self = *static_cast<NodeView*>(context);
  try {
    body(self);
  } catch (...) {
    if (!self.misuse_) self.misuse_ = std::current_exception();
  }
}

void NodeView::invoke(Function function, const void* self, PlaitNodeArgs args) {
  args.host = &host();
  args.self = self;
  args.op = op_.c_str();
  args.name = name_.c_str();
  args.input_count = inputs_.size();
  args.inputs = inputs_.data();
  args.output_count = outputs_.size();
  args.outputs = outputs_.data();
  args.attr_count = attr_list_.size();
  args.attrs = attr_list_.data();
  args.context = this;
  args.combine = [](void* context, std::int32_t kind, PlaitSize lhs, PlaitSize rhs) noexcept {
    PlaitSize result{};
    deferring(context, [&](NodeView& view) {
      if (kind < PLAIT_DIM_ADD || kind > PLAIT_DIM_BROADCAST)
        fail(Code::internal, "the plugin combined sizes in an unknown way, ", kind);
      result = view.show(ir::apply(static_cast<ir::DimKind>(kind), view.read(lhs), view.read(rhs)));
    });
    return result;
  };
  call(function, args);
  if (misuse_) std::rethrow_exception(misuse_);
}

std::string NodeView::decline(Function function, const void* self) {
  try {
    invoke(function, self, {});
    return {};
  } catch (const base::Fault& fault) {
    if (fault.code() != Code::unsupported) throw;
    return *fault.what() != '\0' ? fault.what() : "no reason given";
  }
}

void NodeView::add_output(const PlaitOperand& output) {
  const auto dtype = ir::dtype_numbered(output.dtype);
  if (!dtype || dtype == ir::DType::string) {
    fail(Code::internal, "the plugin gave output ", inferred_.outputs.size(), " the element type ",
         output.dtype, ", which no kernel can have");
  }
  inferred_.outputs.push_back({*dtype, read({output.shape, output.rank})});
}

NodeView::Inferred NodeView::infer(Function function, const void* self) {
  const auto require = [](void* context, PlaitSize lhs, PlaitSize rhs,
                          std::int32_t equal) noexcept {
    deferring(context, [&](NodeView& view) {
      const ir::Dim a = view.read(lhs);
      const ir::Dim b = view.read(rhs);
      auto needed = equal != 0 ? ir::need::that(a, ir::Relation::equal, b, "sizes ", a, " and ", b,
                                                " must be equal")
                    : a.is_constant() ? ir::need::at_least("a size", b, a)
                                      : ir::need::at_most("a size", a, b);
      if (needed) view.inferred_.requirements.push_back(std::move(*needed));
    });
  };
  const auto add = [](void* context, const PlaitOperand* output) noexcept {
    deferring(context, [&](NodeView& view) { view.add_output(*output); });
  };
  invoke(function, self, {.require = require, .add_output = add});
  return std::move(inferred_);
}

void NodeView::set_step(const PlaitStep& given) {
  const auto release = [hold = given.kernel](void* /*owner*/) {
    if (hold.release != nullptr) hold.release(hold.owner);
  };
  std::shared_ptr<void> kernel(given.kernel.owner, release);
  if (step_) fail(Code::internal, "the plugin gave two kernels");
  step_ = {given.name != nullptr && *given.name != '\0' ? given.name : op_,
           std::move(kernel),
           given.run,
           given.row_axes,
           {given.packed, given.packed + given.packed_count},
           read({given.scalars, given.scalar_count}),
           read(given.flops)};
}

PluginStep NodeView::lower(Function function, const void* self) {
  const auto set = [](void* context, const PlaitStep* step) noexcept {
    deferring(context, [&](NodeView& view) { view.set_step(*step); });
  };
  invoke(function, self, {.set_step = set});
  if (!step_ || step_->run == nullptr) fail(Code::internal, "the plugin gave no kernel");
  if (step_->row_axes < 0 || std::cmp_greater(step_->row_axes, outputs_[0]->rank)) {
    fail(Code::internal, "the plugin's row_axes is ", step_->row_axes, ", but the output has ",
         outputs_[0]->rank, " axes");
  }
  for (const std::size_t index : step_->packed) {
    if (index >= inputs_.size() || inputs_[index]->data == nullptr)
      fail(Code::internal, "the plugin packed input ", index, ", which is not a constant");
  }
  return std::move(*step_);
}

}  // namespace plait::core
