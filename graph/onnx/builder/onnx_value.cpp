#include "graph/onnx/builder/onnx_value.h"

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {
namespace {

using ir::Form;

int common_rank(int a, int b) {
  if (a == b || b == Sequence::kNoItems) return a;
  return a == Sequence::kNoItems ? b : Sequence::kAnyRank;
}

std::optional<std::int64_t> constant_position(Expr position) {
  const auto known = position.builder().contents(position.id());
  if (!known || known->size() != 1 || !known->front().is_constant()) return std::nullopt;
  return known->front().constant();
}

/// `last` is the highest position that is allowed.
std::int64_t checked_position(std::int64_t position, std::int64_t length, std::int64_t last) {
  if (position < -length || position > last) {
    reject("position ", position, " is out of range for a sequence of ", length);
  }
  return position < 0 ? position + length : position;
}

/// As i64 [1].
Expr from_the_front(Expr position, const Dim& length) {
  if (!ir::is_integer(position.dtype())) reject("a position must be an integer");
  const Expr given = reshape(cast(position, DType::i64), {1});
  return select(less(given, given.scalar(0)), given + size_value(given.builder(), length), given);
}

/// How many elements come before the item at `position`, as i64 [1].
Expr offset_of(const Packed& items, Expr position) {
  const Dim length = items.shapes.size(0);
  const Expr sizes = slice_axis(items.shapes, 1, 1, ir::kMaxRank);
  const Expr counts = reshape(reduce(Op::reduce_prod, sizes, {1}), {length});
  const Expr earlier = less(iota(counts.builder(), length), position);
  return reduce(Op::reduce_sum, select(earlier, counts, counts.scalar(0)), {0});
}

/// `items` with `removed` of them, from `position` on, replaced by `added`.
Packed splice(Body& body, const Packed& items, Expr position, int removed, const Packed& added) {
  const Dim length = items.shapes.size(0);
  const Expr first = from_the_front(position, length);
  const Shape cuts =
      body.sizes(concat({first, offset_of(items, first), offset_of(items, first + removed)}, 0),
                 Sign::never_negative);
  body.builder().require(need::that(cuts[0] + removed, ir::Relation::at_most, length, "position ",
                                    cuts[0], " is outside a sequence of length ", length));
  const auto replace = [](Expr x, const Dim& from, const Dim& to, Expr middle) {
    return concat({slice_axis(x, 0, 0, from), middle, slice_axis(x, 0, to, x.size(0) - to)}, 0);
  };
  return {replace(items.shapes, cuts[0], cuts[0] + removed, added.shapes),
          replace(items.elements, cuts[1], cuts[2], added.elements)};
}

Optional as_optional(Body& body, const OnnxValue& onnx_value) {
  if (const auto* optional = std::get_if<Optional>(&onnx_value)) return *optional;
  if (const auto* sequence = std::get_if<Sequence>(&onnx_value)) {
    return {truth(body, true), true, *sequence};
  }
  const Expr tensor = std::get<Expr>(onnx_value);
  return {truth(body, true), false, sequence_of(tensor.dtype(), {tensor})};
}

bool is_sequence(Form form) { return form == Form::sequence || form == Form::optional_sequence; }

}  // namespace

Dim Sequence::length() const {
  return list() != nullptr ? std::ssize(*list()) : std::get<Packed>(items).shapes.size(0);
}

Kind kind_of(const OnnxValue& onnx_value) {
  if (const auto* tensor = std::get_if<Expr>(&onnx_value)) {
    return {Form::tensor, tensor->dtype(), tensor->rank()};
  }
  if (const auto* sequence = std::get_if<Sequence>(&onnx_value)) {
    return {Form::sequence, sequence->dtype, sequence->rank};
  }
  if (const auto* map = std::get_if<Map>(&onnx_value))
    return {map->values.rank() == 1 ? Form::map : Form::map_sequence, map->values.dtype(), 0};
  const auto& [present, holds_sequence, content] = std::get<Optional>(onnx_value);
  return {holds_sequence ? Form::optional_sequence : Form::optional_tensor, content.dtype,
          content.rank};
}

std::string describe(const Kind& kind) {
  if (kind.form == Form::tensor) return base::str(kind.dtype, " of rank ", kind.rank);
  if (ir::has_maps(kind.form)) return kind.form == Form::map ? "a map" : "a sequence of maps";
  return base::str(kind.form == Form::sequence ? "a" : "an optional",
                   is_sequence(kind.form) ? " sequence of " : " ", kind.dtype);
}

std::optional<Kind> common_kind(Kind a, Kind b) {
  if (ir::has_maps(a.form) || ir::has_maps(b.form)) refuse("a map in a branch or a loop");
  if (a.dtype != b.dtype || is_sequence(a.form) != is_sequence(b.form)) return std::nullopt;
  if (a.form != b.form)
    a.form = is_sequence(a.form) ? Form::optional_sequence : Form::optional_tensor;
  if (a.form == Form::tensor && a.rank != b.rank) return std::nullopt;
  a.rank = common_rank(a.rank, b.rank);
  return a;
}

std::vector<Expr> parts_of(Body& body, const OnnxValue& onnx_value, const Kind& kind) {
  if (kind.form == Form::tensor) return {std::get<Expr>(onnx_value)};
  if (const auto* map = std::get_if<Map>(&onnx_value))
    return {truth(body, true), map->keys, map->values};
  const Optional optional = as_optional(body, onnx_value);
  const auto [shapes, elements] = packed(body, optional.content);
  return {optional.present, shapes, elements};
}

OnnxValue assemble(const Kind& kind, std::span<const Expr>& parts) {
  const auto own = parts.first(kind.form == Form::tensor ? 1 : ir::kPackedPorts);
  parts = parts.subspan(own.size());
  if (kind.form == Form::tensor) return own[0];
  if (ir::has_maps(kind.form)) return Map{own[1], own[2]};
  const Sequence content{kind.dtype, kind.rank, Packed{own[1], own[2]}};
  if (kind.form == Form::sequence) return content;
  return Optional{own[0], is_sequence(kind.form), content};
}

OnnxValue local(Body& body, OnnxValue onnx_value) {
  if (auto* tensor = std::get_if<Expr>(&onnx_value)) return body.local(*tensor);
  if (auto* map = std::get_if<Map>(&onnx_value))
    return Map{body.local(map->keys), body.local(map->values)};
  auto* optional = std::get_if<Optional>(&onnx_value);
  if (optional != nullptr) optional->present = body.local(optional->present);
  auto& items = (optional != nullptr ? optional->content : std::get<Sequence>(onnx_value)).items;
  if (auto* parts = std::get_if<Packed>(&items)) {
    *parts = {body.local(parts->shapes), body.local(parts->elements)};
  } else {
    for (Expr& item : std::get<std::vector<Expr>>(items)) item = body.local(item);
  }
  return onnx_value;
}

Expr truth(Body& body, bool value) {
  return size_value(body.builder(), value ? 1 : 0, DType::boolean);
}

std::optional<bool> decided(Expr condition) {
  const auto value = constant_position(condition);
  return value ? std::optional(*value != 0) : std::nullopt;
}

Sequence sequence_of(DType dtype, std::vector<Expr> items) {
  int rank = Sequence::kNoItems;
  for (const Expr item : items) {
    if (item.dtype() != dtype) reject("a sequence of ", dtype, " cannot hold ", item.dtype());
    rank = common_rank(rank, item.rank());
  }
  return {dtype, rank, std::move(items)};
}

Expr shape_rows(Body& body, const Shape& shape, const Dim& count) {
  Shape row = joined({std::ssize(shape)}, shape);
  row.resize(ir::kPackedRow, 1);
  ir::Builder& builder = body.builder();
  return broadcast({builder, builder.dims(row, {1, ir::kPackedRow})}, {count, ir::kPackedRow});
}

Packed packed(Body& body, const Sequence& sequence) {
  if (sequence.list() == nullptr) return std::get<Packed>(sequence.items);
  if (sequence.list()->empty()) {
    return {shape_rows(body, {}, 0),
            constant(body.builder(), {{sequence.dtype, {0}}, base::allocate(0)})};
  }
  std::vector<Expr> rows;
  std::vector<Expr> elements;
  for (const Expr item : *sequence.list()) {
    rows.push_back(shape_rows(body, item.shape(), 1));
    elements.push_back(reshape(item, {ir::product(item.shape())}));
  }
  return {concat(rows, 0), concat(elements, 0)};
}

Expr item_at(Body& body, const Sequence& sequence, Expr position) {
  const auto known = constant_position(position);
  if (const auto* list = sequence.list(); list != nullptr && known) {
    return (*list)[checked_position(*known, std::ssize(*list), std::ssize(*list) - 1)];
  }
  const Packed items = packed(body, sequence);
  const Expr offset = offset_of(items, from_the_front(position, sequence.length()));
  const Expr row = gather(items.shapes, reshape(cast(position, DType::i64), {}), 0);
  std::int64_t rank = sequence.rank;
  if (rank == Sequence::kNoItems) rank = body.guessed_rank().value_or(rank);
  if (rank < 0) {
    const Expr key_value = body.constant_value(slice_axis(row, 0, 0, 1), "the rank of a tensor");
    rank = constant_position(key_value).value_or(0);
  }
  const Shape sizes =
      body.sizes(concat({offset, slice_axis(row, 0, 0, 1 + rank)}, 0), Sign::never_negative);
  body.builder().require(need::that(sizes[1], ir::Relation::equal, rank, "the tensor has rank ",
                                    sizes[1], ", and must have the declared rank ", rank));
  const Shape shape(sizes.begin() + 2, sizes.end());
  return reshape(slice_axis(items.elements, 0, sizes[0], ir::product(shape)), shape);
}

Sequence inserted(Body& body, const Sequence& sequence, Expr item, std::optional<Expr> position) {
  const Sequence added = sequence_of(sequence.dtype, {item});
  Sequence result{sequence.dtype, common_rank(sequence.rank, item.rank())};
  if (const auto* list = sequence.list()) {
    const std::int64_t length = std::ssize(*list);
    if (const auto known = position ? constant_position(*position) : length) {
      auto& items = result.items.emplace<std::vector<Expr>>(*list);
      items.insert(items.begin() + checked_position(*known, length, length), item);
      return result;
    }
  }
  const Packed front = packed(body, sequence);
  const Packed back = packed(body, added);
  result.items = position ? splice(body, front, *position, 0, back)
                          : Packed{concat({front.shapes, back.shapes}, 0),
                                   concat({front.elements, back.elements}, 0)};
  return result;
}

Sequence erased(Body& body, const Sequence& sequence, std::optional<Expr> position) {
  const Expr place = position ? *position : size_value(body.builder(), -1);
  const auto known = constant_position(place);
  if (sequence.list() != nullptr && known) {
    std::vector<Expr> items = *sequence.list();
    items.erase(items.begin() + checked_position(*known, std::ssize(items), std::ssize(items) - 1));
    return sequence_of(sequence.dtype, std::move(items));
  }
  const Packed nothing = packed(body, sequence_of(sequence.dtype, {}));
  return {sequence.dtype, sequence.rank, splice(body, packed(body, sequence), place, 1, nothing)};
}

OnnxValue content_of(Body& body, const Optional& optional) {
  const Dim present = body.sizes(cast(optional.present, DType::i64), Sign::never_negative)[0];
  body.builder().require(
      need::that(present, ir::Relation::equal, 1, "the optional is empty, and must have a value"));
  if (optional.holds_sequence) return optional.content;
  // In terms of `present`, so that the look-up comes after the check.
  return item_at(body, optional.content, size_value(body.builder(), present - 1));
}

}  // namespace plait::onnx
