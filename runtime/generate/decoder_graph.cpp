#include "runtime/generate/decoder_graph.h"

#include <algorithm>
#include <functional>

#include "graph/passes/passes.h"
#include "kernels/reference/evaluate.h"

namespace plait::generate {
namespace {

using ir::Dim;
using ir::DType;
using ir::Op;
using ir::Shape;
using ir::ValueId;

bool is_paged(std::string_view input) {
  return input.starts_with(kPast) && !comes_from_encoder(input);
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
class Supplier {
 public:
  explicit Supplier(DType rounded) : rounded_(rounded) {}

  const std::vector<CachePart>& parts() const { return parts_; }

  ValueId supply(ir::Builder& b, const onnx::Declared& input) {
    const std::string& name = input.name;
    const DType dtype = input.dtype.value_or(DType::i64);
    const Dim tokens = b.symbol("tokens");
    const Dim past = b.symbol("past");
    const auto positions = [&] {
      return b.cast(b.add(Op::add, {b.add(Op::iota, {}, {{"length", tokens}}), b.dims({past}, {})}),
                    dtype);
    };
    // An import starts again if the file changes meanwhile.
    if (b.graph().inputs.empty()) {
      parts_.clear();
      slots_ = b.input(kSlots, {DType::i32, {past}});
    }
    b.set_name(name);
    b.require(ir::need::at_least("the number of tokens", tokens, 1));
    if (name == "input_ids") return b.cast(b.input(name, {DType::i64, {1, tokens}}), dtype);
    if ((name == "attention_mask" || name == "decoder_attention_mask") && input.shape.size() == 2)
      return b.broadcast(b.scalar(dtype, 1), {1, past + tokens});
    if (name == "encoder_attention_mask")
      return b.broadcast(b.scalar(dtype, 1), {1, b.symbol("encoded")});
    if (name == "token_type_ids") return b.broadcast(b.scalar(dtype, 0), {1, tokens});
    if (name == "position_ids" && input.shape.size() == 2)
      return b.reshape(positions(), {1, tokens});
    if (name == "cache_position") return positions();
    if (name == "use_cache_branch" || name == "num_logits_to_keep")
      return b.reshape(b.scalar(dtype, 1), Shape(input.shape.size(), 1));
    if (name == kEncoded && input.shape.size() == 3) {
      const std::int64_t width = input.shape[2].first;
      return b.input(name,
                     {dtype, {1, b.symbol("encoded"), width > 0 ? width : b.symbol("width")}});
    }
    if (!name.starts_with(kPast)) refuse("its input '", name, "' is not one that a decoder has");
    return supply_cache(b, input, dtype);
  }

 private:
  ValueId supply_cache(ir::Builder& b, const onnx::Declared& input, DType dtype) {
    const std::string& name = input.name;
    if (input.shape.size() != 4 || input.shape[1].first < 1 || input.shape[3].first < 1) {
      refuse("its input '", name,
             "' must have the shape [batch, heads, past length, head size], with a fixed number of "
             "heads and head size");
    }
    const std::int64_t heads = input.shape[1].first;
    const std::int64_t size = input.shape[3].first;
    if (!is_paged(name)) return b.input(name, {dtype, {1, heads, b.symbol("encoded"), size}});
    const DType stored = dtype == DType::f32 ? rounded_ : dtype;
    parts_.push_back({name, present_of(name), stored, heads, size});
    const ValueId pool = b.input(name, {stored, {1, b.symbol("rows"), heads, size}});
    return swap_time(b, b.cast(b.add(Op::gather, {pool, slots_}, {{"axis", 1}}), dtype));
  }

  DType rounded_;
  ValueId slots_ = 0;
  std::vector<CachePart> parts_;
};

ValueId uncast(const ir::Graph& graph, ValueId id) {
  const ir::Node* cast = graph.producer(id, Op::cast);
  return cast != nullptr ? cast->inputs[0] : id;
}

/// Whether it is a part's past, perhaps with more tokens, in the cache's order.
bool is_cache(const ir::Graph& graph, ValueId id) {
  const ir::Node* node = graph.producer(uncast(graph, id));
  if (node == nullptr) return false;
  if (node->op == Op::concat) return is_cache(graph, node->inputs[0]);
  return node->op == Op::gather && std::ranges::any_of(graph.inputs, [&](const ir::Port& port) {
           return port.value == node->inputs[0] && is_paged(port.name);
         });
}

/// Has the model append in the cache's order and type, which is the form in which attention reads
/// the pages where they are (`ir::take_pages`).
void append_in_cache_order(ir::Graph& graph) {
  const auto cache_behind = [&](ValueId id) -> std::optional<ValueId> {
    const ir::Node* view = graph.producer(id);
    // With one head the transposition has become a reshape.
    if (view == nullptr || (view->op != Op::transpose && view->op != Op::reshape)) return {};
    const ValueId stored = view->inputs[0];
    if (!is_cache(graph, stored)) return {};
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
      const ValueId past = uncast(graph, *cache);
      const ValueId added = b.cast(swap_time(b, node.inputs[1]), b.dtype(past));
      return swap_time(b, b.cast(b.add(Op::concat, {past, added}, {{"axis", 1}}), b.dtype(*cache)));
    }
    // Before shared heads are repeated. Attention can read through a transposition that comes last.
    const Shape s = b.shape(*cache);
    if (node.op != Op::reshape || b.shape(node.output) != Shape{1, s[2], 1, s[1], s[3]}) return {};
    return b.transpose(b.reshape(*cache, {1, s[1], s[2], 1, s[3]}), {0, 2, 3, 1, 4});
  });
}

ValueId new_rows(ir::Builder& b, const CachePart& part) {
  const ir::Graph& graph = b.graph();
  const ValueId present = port_named(graph.outputs, part.present);
  const Dim tokens = b.symbol("tokens");
  if (b.shape(present) != Shape{1, part.heads, b.symbol("past") + tokens, part.head_size})
    refuse("'", part.present, "' is not '", part.past, "' with the new tokens added");
  const ir::Node* view = graph.producer(present, Op::transpose);
  const ir::Node* appended =
      view != nullptr ? graph.producer(uncast(graph, view->inputs[0]), Op::concat) : nullptr;
  if (appended != nullptr && is_cache(graph, appended->output) &&
      b.type(appended->inputs[1]) == ir::Type{part.dtype, {1, tokens, part.heads, part.head_size}})
    return appended->inputs[1];
  return b.cast(swap_time(b, tail(b, present, 2, tokens)), part.dtype);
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

std::string present_of(const std::string& past) { return "present." + past.substr(kPast.size()); }

bool comes_from_encoder(std::string_view input) {
  return input == kEncoded ||
         (input.starts_with(kPast) && input.find(".encoder.") != std::string_view::npos);
}

ValueId port_named(const std::vector<ir::Port>& ports, std::string_view name) {
  const auto port = std::ranges::find(ports, name, &ir::Port::name);
  if (port == ports.end() || port->form != ir::Form::tensor)
    refuse("it has no tensor '", name, "' among its inputs and outputs");
  return port->value;
}

onnx::Import import_decoder(const std::filesystem::path& path,
                            std::shared_ptr<const onnx::CustomOperators> custom, DType rounded) {
  Supplier supplier(rounded);
  onnx::Import model = onnx::import_model(
      path, reference::evaluate,
      {.supply_input = std::bind_front(&Supplier::supply, &supplier), .custom = std::move(custom)});
  const std::vector<CachePart>& parts = supplier.parts();
  if (model.resume) refuse(model.needed_key, " is known only at run time");
  if (parts.empty())
    refuse("it has no inputs named '", kPast,
           "...'; export it with its KV cache, as `optimum-cli export onnx --task "
           "text-generation-with-past` does");

  ir::Graph& graph = model.graph;
  port_named(graph.inputs, "input_ids");
  ir::simplify(graph);
  append_in_cache_order(graph);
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
    outputs.push_back({part.present, new_rows(b, part)});
  }
  graph.outputs = std::move(outputs);
  ir::remove_dead_code(graph);
  // Most read only its shape, which cross-attention's keys have too.
  const std::vector<int> uses = graph.use_counts();
  std::erase_if(graph.inputs, [&](const ir::Port& port) {
    return port.name == kEncoded && uses[port.value] == 0 &&
           graph.shape(port.value)[2].is_constant();
  });
  ir::remove_dead_code(graph);
  return model;
}

std::vector<CachePart> cache_parts(const Model& decoder) {
  std::vector<CachePart> parts;
  for (const TensorInfo& input : decoder.inputs()) {
    if (!is_paged(input.name)) continue;
    parts.push_back({input.name, present_of(input.name), static_cast<DType>(input.type),
                     input.shape[2].size, input.shape[3].size});
  }
  return parts;
}

}  // namespace plait::generate
