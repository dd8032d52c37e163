#include "runtime/generate/decoder_graph.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/passes/passes.h"
#include "kernels/reference/evaluate.h"

namespace plait::generate {
namespace {

using ir::Dim;
using ir::DType;
using ir::Op;
using ir::Shape;
using ir::ValueId;

constexpr std::string_view kPast = "past_key_values.";

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  base::fail(base::Code::unsupported, "cannot generate with this model: ", parts...);
}

CachePart part_of(const std::string& past, DType dtype, std::int64_t heads,
                  std::int64_t head_size) {
  return {past, "present." + past.substr(kPast.size()), dtype, heads, head_size};
}

/// Between the model's [1, heads, time, head size] and the cache's order, either way.
ValueId swap_time(ir::Builder& b, ValueId x) { return b.transpose(x, {0, 2, 1, 3}); }

/// The last `count` places along an axis.
ValueId tail(ir::Builder& b, ValueId x, int axis, const Dim& count) {
  Shape shape = b.shape(x);
  Shape starts(shape.size(), 0);
  starts[axis] = shape[axis] - count;
  shape[axis] = count;
  return b.add(Op::slice, {x},
               {{"starts", starts}, {"steps", Shape(shape.size(), 1)}, {"shape", shape}});
}

/// Computes the model's inputs from the tokens and the cache. A lone sequence has no padding.
ValueId supply(ir::Builder& b, const onnx::Declared& input, std::vector<CachePart>& parts) {
  const std::string& name = input.name;
  const DType dtype = input.dtype.value_or(DType::i64);
  const Dim tokens = b.symbol("tokens");
  const Dim past = b.symbol("past");
  const auto positions = [&] {
    return b.cast(b.add(Op::add, {b.add(Op::iota, {}, {{"length", tokens}}), b.dims({past}, {})}),
                  dtype);
  };
  b.set_name(name);
  b.require(ir::need::at_least("the number of tokens", tokens, 1));
  if (name == "input_ids") return b.cast(b.input(name, {DType::i64, {1, tokens}}), dtype);
  if (name == "attention_mask" && input.shape.size() == 2)
    return b.broadcast(b.scalar(dtype, 1), {1, past + tokens});
  if (name == "token_type_ids") return b.broadcast(b.scalar(dtype, 0), {1, tokens});
  if (name == "position_ids" && input.shape.size() == 2) return b.reshape(positions(), {1, tokens});
  if (name == "cache_position") return positions();
  if (name == "use_cache_branch" || name == "num_logits_to_keep") {
    return b.reshape(b.scalar(dtype, 1), Shape(input.shape.size(), 1));
  }
  if (!name.starts_with(kPast)) {
    refuse("its input '", name, "' is not one that a decoder-only model has");
  }
  if (input.shape.size() != 4 || input.shape[1].first < 1 || input.shape[3].first < 1) {
    refuse("its input '", name,
           "' must have the shape [batch, heads, past length, head size], with a fixed number of "
           "heads and head size");
  }
  const CachePart& part =
      parts.emplace_back(part_of(name, dtype, input.shape[1].first, input.shape[3].first));
  return swap_time(b, b.input(name, {dtype, {1, past, part.heads, part.head_size}}));
}

ValueId port_named(const std::vector<ir::Port>& ports, const std::string& name) {
  const auto port = std::ranges::find(ports, name, &ir::Port::name);
  if (port == ports.end() || port->form != ir::Form::tensor)
    refuse("it has no tensor '", name, "' among its inputs and outputs");
  return port->value;
}

/// Has the model append to the cache where it would copy its past, and read from there.
void append_in_place(ir::Graph& graph) {
  std::vector<bool> is_cache(graph.values.size());
  for (const ir::Port& port : graph.inputs) is_cache[port.value] = port.name.starts_with(kPast);
  const auto cache_behind = [&](ValueId id) -> std::optional<ValueId> {
    const ir::Node* view = graph.producer(id);
    // With one head the transposition has become a reshape.
    if (view == nullptr || (view->op != Op::transpose && view->op != Op::reshape)) return {};
    const ValueId stored = view->inputs[0];
    if (stored >= std::ssize(is_cache) || !is_cache[stored]) return {};
    const Shape& s = graph.shape(stored);
    const bool is_swap = view->op == Op::transpose
                             ? view->attrs.dims("perm") == Shape{0, 2, 1, 3}
                             : s[2] == 1 && graph.shape(id) == Shape{1, 1, s[1], s[3]};
    return is_swap ? std::optional(stored) : std::nullopt;
  };
  ir::rewrite(graph, [&](ir::Rewriter& b, const ir::Node& node) -> std::optional<ValueId> {
    const auto cache = node.inputs.empty() ? std::nullopt : cache_behind(node.inputs[0]);
    if (!cache) return {};
    if (node.op == Op::concat && node.inputs.size() == 2 && node.attrs.integer("axis") == 2) {
      const ValueId longer =
          b.add(Op::concat, {*cache, swap_time(b, node.inputs[1])}, {{"axis", 1}});
      is_cache.resize(graph.values.size());
      is_cache[longer] = true;
      return swap_time(b, longer);
    }
    // Before shared heads are repeated. Attention can read through a transposition that comes last.
    const Shape s = b.shape(*cache);
    if (node.op != Op::reshape || b.shape(node.output) != Shape{1, s[2], 1, s[1], s[3]}) return {};
    return b.transpose(b.reshape(*cache, {1, s[1], s[2], 1, s[3]}), {0, 2, 3, 1, 4});
  });
}

ValueId longer_cache(ir::Builder& b, const CachePart& part) {
  const ValueId past = port_named(b.graph().inputs, part.past);
  const ValueId present = port_named(b.graph().outputs, part.present);
  const Dim tokens = b.symbol("tokens");
  if (b.type(present) !=
      ir::Type{part.dtype, {1, part.heads, b.symbol("past") + tokens, part.head_size}}) {
    refuse("'", part.present, "' is not '", part.past, "' with the new tokens added");
  }
  const ir::Node* view = b.graph().producer(present, Op::transpose);
  const ir::Node* appended =
      view != nullptr ? b.graph().producer(view->inputs[0], Op::concat) : nullptr;
  if (appended != nullptr && appended->inputs[0] == past) return appended->output;
  return b.add(Op::concat, {past, swap_time(b, tail(b, present, 2, tokens))}, {{"axis", 1}});
}

/// The last token's row of x: [1, tokens, width], computed from the last row of as early a value as
/// is simple. The matmul with the vocabulary can be half of a small model's work.
ValueId last_row(ir::Builder& b, ValueId x, int steps_left = 16) {
  const ir::Node* producer = b.graph().producer(x);
  if (producer == nullptr || steps_left == 0) return tail(b, x, 1, 1);
  ir::Node node = *producer;
  const auto varies = [&](ValueId id) { return !ir::constants_of(b.shape(id)); };
  const auto is_in_the_way = [&](ValueId id) {
    return !varies(id) && b.rank(id) >= 2 && b.shape(id).end()[-2] != 1;
  };
  const auto rows = std::ranges::find_if(node.inputs, varies);
  const bool by_element =
      ir::info(node.op).elementwise || node.op == Op::quantize || node.op == Op::dequantize;
  const bool is_product = node.op == Op::matmul || node.op == Op::packed_matmul;
  const bool is_row_wise = is_product
                               ? rows == node.inputs.begin()
                               : by_element && std::ranges::none_of(node.inputs, is_in_the_way);
  if (!is_row_wise || std::ranges::count_if(node.inputs, varies) != 1 || b.rank(*rows) != 3 ||
      b.shape(*rows)[1] != b.shape(x)[1]) {
    return tail(b, x, 1, 1);
  }
  *rows = last_row(b, *rows, steps_left - 1);
  b.set_name(node.name);
  return b.add(node.op, node.inputs, node.attrs);
}

}  // namespace

onnx::Import import_decoder(const std::filesystem::path& path,
                            std::shared_ptr<const onnx::CustomOperators> custom) {
  std::vector<CachePart> parts;
  const auto supply_input = [&](ir::Builder& b, const onnx::Declared& input) {
    return supply(b, input, parts);
  };
  onnx::Import model = onnx::import_model(
      path, reference::evaluate, {.supply_input = supply_input, .custom = std::move(custom)});
  if (model.resume) refuse(model.needed_key, " is known only at run time");
  if (parts.empty())
    refuse("it has no inputs named '", kPast,
           "...'; export it with its KV cache, as `optimum-cli export onnx --task "
           "text-generation-with-past` does");

  ir::Graph& graph = model.graph;
  port_named(graph.inputs, "input_ids");
  ir::simplify(graph);
  append_in_place(graph);
  ir::Builder b(graph);
  const ValueId all = port_named(graph.outputs, "logits");
  if (b.rank(all) != 3 || b.shape(all)[0] != 1 || !b.shape(all)[2].is_constant() ||
      b.shape(all)[2] == 0) {
    refuse(
        "its output 'logits' must have the shape [batch, tokens, vocabulary], with a fixed "
        "vocabulary");
  }
  b.set_name("logits");
  std::vector<ir::Port> outputs{{"logits", b.cast(last_row(b, all), DType::f32)}};
  for (const CachePart& part : parts) {
    b.set_name(part.present);
    outputs.push_back({part.present, longer_cache(b, part)});
  }
  graph.outputs = std::move(outputs);
  ir::remove_dead_code(graph);
  return model;
}

std::vector<CachePart> cache_parts(const Model& decoder) {
  std::vector<CachePart> parts;
  for (const TensorInfo& input : decoder.inputs()) {
    if (!input.name.starts_with(kPast)) continue;
    parts.push_back(part_of(input.name, static_cast<DType>(input.type), input.shape[2].size,
                            input.shape[3].size));
  }
  return parts;
}

}  // namespace plait::generate
