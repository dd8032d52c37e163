#include "graph/shape/infer.h"

#include <algorithm>
#include <utility>

#include "base/fault.h"
#include "graph/ir/recurrence.h"

namespace plait::ir {
namespace {

template <class... Parts>
void expect(bool condition, const Parts&... parts) {
  if (!condition) fail(Code::invalid_model, parts...);
}

/// One node under inference: its operands, and the requirements found so far.
class Rule {
 public:
  Rule(const Graph& graph, const Node& node) : attrs(node.attrs), graph_(graph), node_(node) {}

  Op op() const { return node_.op; }
  int arity() const { return static_cast<int>(node_.inputs.size()); }
  const Type& in(int index) const { return graph_.type(node_.inputs[index]); }

  std::vector<std::int64_t> extents(int index) const { return graph_.extents(node_.inputs[index]); }

  void require(std::optional<Requirement> requirement) {
    if (requirement) requirements.push_back(std::move(*requirement));
  }

  void require_axis(std::string_view role, int operand, int axis, const Dim& size) {
    require(need::axis(role, axis, in(operand).shape[axis], size));
  }

  void require_broadcasts_to(const Shape& from, const Shape& to) {
    expect(from.size() <= to.size(), "an operand has too many axes to broadcast");
    for (int i = 1; i <= std::ssize(from); ++i) {
      require(need::that(from.end()[-i], Relation::broadcasts_to, to.end()[-i], "cannot broadcast ",
                         from, " to ", to, ": size ", from.end()[-i], " must be 1 or ",
                         to.end()[-i]));
    }
  }

  Shape broadcast_shapes(const Shape& a, const Shape& b) {
    const Shape& longer = a.size() < b.size() ? b : a;
    const Shape& shorter = a.size() < b.size() ? a : b;
    Shape result = longer;
    for (int i = 1; i <= std::ssize(shorter); ++i) {
      result.end()[-i] = broadcast(longer.end()[-i], shorter.end()[-i]);
    }
    for (const Shape* from : {&longer, &shorter}) {
      for (int i = 1; i <= std::ssize(shorter); ++i) {
        require(need::that(from->end()[-i], Relation::broadcasts_to, result.end()[-i],
                           "cannot broadcast ", a, " with ", b, ": sizes ", a.end()[-i], " and ",
                           b.end()[-i], " must be equal, or one of them 1"));
      }
    }
    return result;
  }

  /// The element type that the operands from `first` on must share.
  DType common_dtype(int first = 0) const {
    for (int i = first + 1; i < arity(); ++i) {
      expect(in(i).dtype == in(first).dtype, "the element types differ");
    }
    return in(first).dtype;
  }

  int axis() const {
    const std::int64_t axis = attrs.integer("axis");
    expect(axis >= 0 && axis < in(0).rank(), "axis ", axis, " is out of range");
    return static_cast<int>(axis);
  }

  const Shape& list(std::string_view name, std::int64_t length) const {
    const Shape& dims = attrs.dims(name);
    expect(std::ssize(dims) == length, "'", name, "' must have ", length, " entries");
    return dims;
  }

  const Shape& positive_list(std::string_view name, std::int64_t length) const {
    for (const std::int64_t entry : attrs.integers(name)) {
      expect(entry > 0, "'", name, "' must be positive");
    }
    return list(name, length);
  }

  const Attrs& attrs;
  std::vector<Requirement> requirements;

 private:
  const Graph& graph_;
  const Node& node_;
};

void expect_operand(Rule& r, int index, std::string_view role, bool has_type, const Shape& shape) {
  expect(has_type && r.in(index).shape.size() == shape.size(), "operand ", index,
         " has the wrong type or rank");
  for (std::size_t i = 0; i < shape.size(); ++i)
    r.require(need::shape(role, i, r.in(index).shape, shape));
}

Type elementwise(Rule& r) {
  Shape shape = r.in(0).shape;
  for (int i = 1; i < r.arity(); ++i) shape = r.broadcast_shapes(shape, r.in(i).shape);
  if (r.op() == Op::cast) return {r.attrs.dtype("to"), shape};
  if (r.op() == Op::select) {
    expect(r.in(0).dtype == DType::boolean, "the condition must be bool");
    return {r.common_dtype(1), shape};
  }
  const DType dtype = r.common_dtype();
  const bool compares = r.op() == Op::equal || r.op() == Op::less || r.op() == Op::less_equal;
  return {compares ? DType::boolean : dtype, shape};
}

Type dims(Rule& r) {
  r.list("values", element_count(r.attrs.integers("shape")));
  return {r.attrs.dtype("to"), r.attrs.dims("shape")};
}

Type reshape(Rule& r) {
  const Shape& shape = r.attrs.dims("shape");
  const Dim from = product(r.in(0).shape);
  const Dim to = product(shape);
  r.require(need::that(from, Relation::equal, to, "cannot reshape ", r.in(0).shape, " to ", shape,
                       ": the number of elements is ", from, ", and must be ", to));
  return {r.in(0).dtype, shape};
}

Type transpose(Rule& r) {
  const Type& x = r.in(0);
  r.list("perm", x.rank());
  const std::vector<std::int64_t> perm = r.attrs.integers("perm");
  Shape shape;
  for (const std::int64_t axis : perm) {
    expect(axis >= 0 && axis < x.rank() && std::ranges::count(perm, axis) == 1, perm,
           " is not a permutation of the axes");
    shape.push_back(x.shape[axis]);
  }
  return {x.dtype, shape};
}

Type slice(Rule& r) {
  const Type& x = r.in(0);
  const Shape& shape = r.list("shape", x.rank());
  const Shape& starts = r.list("starts", x.rank());
  r.list("steps", x.rank());
  const std::vector<std::int64_t> steps = r.attrs.integers("steps");
  for (int i = 0; i < x.rank(); ++i) {
    expect(steps[i] != 0, "a step is 0");
    const auto require_at_most = [&](const Dim& lhs, const Dim& rhs) {
      r.require(need::that(lhs, Relation::at_most, rhs, "axis ", i, " has size ", x.shape[i],
                           ", which is too small for a slice of length ", shape[i],
                           " from position ", starts[i]));
    };
    if (starts[i] == 0 && steps[i] == 1) {
      require_at_most(shape[i], x.shape[i]);
      continue;
    }
    // An empty slice reads nothing, so its start may be anywhere.
    const Dim reads = min(shape[i], 1);
    const Dim last = starts[i] + (shape[i] - 1) * steps[i];
    require_at_most(0, reads * (steps[i] > 0 ? starts[i] : last));
    require_at_most(reads * ((steps[i] > 0 ? last : starts[i]) + 1), x.shape[i]);
  }
  return {x.dtype, shape};
}

Type concat(Rule& r) {
  const int axis = r.axis();
  Shape shape = r.in(0).shape;
  for (int i = 1; i < r.arity(); ++i) {
    const Type& next = r.in(i);
    expect(next.shape.size() == shape.size(), "the ranks differ");
    for (int a = 0; a < next.rank(); ++a) {
      if (a == axis) {
        shape[a] = shape[a] + next.shape[a];
        continue;
      }
      r.require(need::that(shape[a], Relation::equal, next.shape[a], "cannot join ", r.in(0).shape,
                           " and ", next.shape, " along axis ", axis, ": sizes ", shape[a], " and ",
                           next.shape[a], " of axis ", a, " must be equal"));
      if (next.shape[a].is_constant()) shape[a] = next.shape[a];
    }
  }
  return {r.common_dtype(), shape};
}

Type pad(Rule& r) {
  const Type& x = r.in(0);
  const std::string& mode = r.attrs.text("mode");
  expect(mode == "constant" || mode == "reflect" || mode == "edge" || mode == "wrap",
         "there is no mode '", mode, "'");
  expect(r.in(1).rank() == 0, "the value must have rank 0");
  const Shape& before = r.list("before", x.rank());
  const Shape& after = r.list("after", x.rank());
  Shape shape;
  for (int i = 0; i < x.rank(); ++i) {
    r.require(need::at_least("its padding", before[i], 0));
    r.require(need::at_least("its padding", after[i], 0));
    if (mode != "constant") {
      r.require(need::that(min(before[i] + after[i], 1), Relation::at_most, x.shape[i], "axis ", i,
                           " has size 0, and must have elements to be padded in mode '", mode,
                           "'"));
    }
    shape.push_back(before[i] + x.shape[i] + after[i]);
  }
  return {r.common_dtype(), shape};
}

const Type& indices_of(const Rule& r) {
  expect(r.in(1).dtype == DType::i64 || r.in(1).dtype == DType::i32,
         "the indices must be i32 or i64");
  return r.in(1);
}

Type gather(Rule& r) {
  const Type& indices = indices_of(r);
  const int axis = r.axis();
  Shape shape = r.in(0).shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return {r.in(0).dtype, shape};
}

Type scatter(Rule& r) {
  const Type& x = r.in(0);
  const Type& indices = r.in(1);
  const Type& updates = r.in(2);
  const std::string& how = r.attrs.text("combine");
  expect(how == "replace" || how == "add" || how == "mul" || how == "min" || how == "max",
         "there is no way to combine named '", how, "'");
  expect(indices.dtype == DType::i64 && indices.rank() == 1, "the indices must be a list of i64");
  expect(x.rank() > 0 && updates.rank() == x.rank(), "the ranks differ, or are 0");
  expect(updates.dtype == x.dtype, "the element types differ");
  r.require_axis("its updates", 2, 0, indices.shape[0]);
  for (int a = 1; a < x.rank(); ++a) r.require_axis("its updates", 2, a, x.shape[a]);
  return x;
}

Type reduce(Rule& r) {
  Type type = r.in(0);
  std::int64_t previous = -1;
  for (const std::int64_t axis : r.attrs.integers("axes")) {
    expect(axis > previous && axis < type.rank(), "axis ", axis,
           " is out of range, out of order or repeated");
    type.shape[axis] = 1;
    previous = axis;
  }
  return type;
}

Type bitcast(Rule& r) {
  const DType to = r.attrs.dtype("to");
  expect(bits_of(to) == bits_of(r.in(0).dtype), "the element types differ in size");
  return {to, r.in(0).shape};
}

Type uniform(Rule& r) {
  const DType to = r.attrs.dtype("to");
  expect(r.in(0).dtype == DType::i64 && r.in(0).rank() == 0, "the key must be one i64");
  expect(to == DType::f32 || to == DType::f64, "it makes f32 or f64");
  return {to, r.attrs.dims("shape")};
}

/// The axes of the first operand that come before its last two.
Shape batch_axes(const Rule& r) {
  const Shape& shape = r.in(0).shape;
  expect(shape.size() >= 2, "the input needs at least two axes");
  return {shape.begin(), shape.end() - 2};
}

Type top_k(Rule& r) {
  Shape shape = batch_axes(r);
  shape.push_back(r.list("count", 1)[0]);
  r.require(need::at_most("the number of elements to pick", shape.back(), r.in(0).shape.end()[-2]));
  return {DType::i64, shape};
}

Type det(Rule& r) {
  const Shape shape = batch_axes(r);
  const Shape& x = r.in(0).shape;
  r.require(need::that(x.back(), Relation::equal, x.end()[-2], "its matrices are ", x.end()[-2],
                       " by ", x.back(), ", and must be square"));
  return {r.in(0).dtype, shape};
}

Type fft(Rule& r) {
  batch_axes(r);
  r.require_axis("its input", 0, r.in(0).rank() - 1, 2);
  return r.in(0);
}

Type suppress(Rule& r) {
  const Type& boxes = r.in(0);
  const Type& scores = r.in(1);
  expect(boxes.rank() == 3 && scores.rank() == 3, "boxes and scores need three axes");
  for (int i = 1; i < r.arity(); ++i) {
    expect(r.in(i).dtype == (i == 4 ? DType::i64 : boxes.dtype), "operand ", i,
           " has the wrong element type");
    expect(i == 1 || r.in(i).rank() == 0, "operand ", i, " must have rank 0");
  }
  r.require_axis("its boxes", 0, 0, scores.shape[0]);
  r.require_axis("its boxes", 0, 1, scores.shape[2]);
  r.require_axis("its boxes", 0, 2, 4);
  return {DType::i64, scores.shape};
}

Type stft(Rule& r) {
  Shape shape = r.in(0).shape;
  expect(!shape.empty() && r.in(1).rank() == 1, "it needs a signal, and a window of one axis");
  const Dim length = r.in(1).shape[0];
  const Dim step = r.list("step", 1)[0];
  const Dim bins = r.list("bins", 1)[0];
  r.require(need::at_least("its frame step", step, 1));
  r.require(need::at_least("its frame length", length, 1));
  r.require(need::at_least("the length of its signal", shape.back(), length));
  r.require(need::at_most("its number of bins", bins, length));
  shape.back() = floor_div(shape.back() - length, step) + 1;
  shape.insert(shape.end(), {bins, 2});
  return {r.common_dtype(), shape};
}

Type roi_pool(Rule& r) {
  const Type& x = r.in(0);
  const std::string& mode = r.attrs.text("mode");
  expect(mode == "average" || mode == "weighted_max" || mode == "max", "there is no mode '", mode,
         "'");
  expect(x.rank() == 4, "the images must have 4 axes");
  expect(x.dtype == DType::f32 || x.dtype == DType::f64, "it takes f32 or f64");
  expect(r.in(2).dtype == DType::i64 && r.in(2).rank() == 1, "the indices must be a list of i64");
  const Dim count = r.in(2).shape[0];
  expect_operand(r, 1, "its regions", r.in(1).dtype == x.dtype, {count, 4});
  r.attrs.real("scale");
  expect(!r.attrs.flag("samples") || r.attrs.integer("samples") > 0, "'samples' is negative");
  if (mode != "max") r.require(need::at_least("an image's area", x.shape[2] * x.shape[3], 1));
  const Shape& bins = r.positive_list("bins", 2);
  return {x.dtype, {count, x.shape[1], bins[0], bins[1]}};
}

Type forest(Rule& r) {
  const Type& x = r.in(0);
  const std::string& how = r.attrs.text("combine");
  expect(how == "add" || how == "min" || how == "max", "there is no way to combine named '", how,
         "'");
  expect(x.dtype == DType::f32 || x.dtype == DType::f64, "it takes f32 or f64");
  for (const int i : {0, 1, 2, 4}) expect(r.in(i).rank() == 2, "operand ", i, " needs two axes");
  expect_operand(r, 1, "its trees", r.in(1).dtype == DType::i32, {r.in(1).shape[0], 2});
  expect_operand(r, 2, "its splits", r.in(2).dtype == DType::i32, {r.in(2).shape[0], 4});
  expect_operand(r, 3, "its thresholds", r.in(3).dtype == x.dtype, {r.in(2).shape[0]});
  expect(r.in(4).dtype == x.dtype, "the element types differ");
  return {x.dtype, {x.shape[0], r.positive_list("width", 1)[0]}};
}

/// The input's shape, with another size along its axis.
Shape resized(Rule& r, const Dim& size) {
  Shape shape = r.in(0).shape;
  shape[r.axis()] = size;
  return shape;
}

Type gather_elements(Rule& r) {
  const Type& x = r.in(0);
  const Type& indices = indices_of(r);
  expect(indices.rank() == x.rank(), "its data and its indices differ in rank");
  const int axis = r.axis();
  for (int a = 0; a < x.rank(); ++a) {
    if (a != axis)
      r.require(need::axis("its indices", a, indices.shape[a], x.shape[a], Relation::at_most));
  }
  return {x.dtype, indices.shape};
}

Type compress(Rule& r) {
  expect(r.in(1).dtype == DType::boolean && r.in(1).rank() == 1, "the mask must be a list of bool");
  return {r.in(0).dtype, resized(r, r.list("count", 1)[0])};
}

Type resample(Rule& r) {
  Type type = r.in(0);
  const bool blends = r.attrs.flag("blends");
  const std::vector<std::int64_t> axes = r.attrs.integers("axes");
  const int parts = blends ? 2 : 1;
  expect(r.arity() == 1 + parts * std::ssize(axes), "each axis needs a table");
  expect(!blends || is_float(type.dtype) || is_integer(type.dtype), "it cannot blend ", type.dtype);
  int operand = 1;
  for (const std::int64_t axis : axes) {
    expect(axis >= 0 && axis < type.rank() && std::ranges::count(axes, axis) == 1, "axis ", axis,
           " is out of range or repeated");
    const Type& indices = r.in(operand);
    expect(indices.dtype == DType::i64 && indices.rank() == parts, "operand ", operand,
           " has the wrong type or rank");
    if (blends) {
      const DType weights = is_float(type.dtype) ? type.dtype : DType::f64;
      expect_operand(r, operand + 1, "its weights", r.in(operand + 1).dtype == weights,
                     indices.shape);
    }
    r.require(need::that(min(indices.shape[0], 1), Relation::at_most, type.shape[axis], "axis ",
                         axis, " has size 0, and must have elements to be resized to ",
                         indices.shape[0]));
    type.shape[axis] = indices.shape[0];
    operand += parts;
  }
  return type;
}

Type grid_sample(Rule& r) {
  const Type& x = r.in(0);
  const Type& points = r.in(1);
  const std::string& mode = r.attrs.text("mode");
  const std::string& padding = r.attrs.text("padding");
  expect(mode == "nearest" || ((mode == "linear" || mode == "cubic") && is_float(x.dtype)),
         "there is no mode '", mode, "' for ", x.dtype);
  expect(padding == "zeros" || padding == "border" || padding == "reflection",
         "there is no padding '", padding, "'");
  expect(x.rank() >= 3 && points.rank() == 3, "an operand has the wrong rank");
  expect_operand(r, 1, "its grid", is_float(points.dtype),
                 {x.shape[0], points.shape[1], x.rank() - 2});
  for (int a = 2; a < x.rank() && padding != "zeros"; ++a) {
    r.require(need::at_least("a side of its image", x.shape[a], 1));
  }
  return {x.dtype, {x.shape[0], x.shape[1], points.shape[1]}};
}

Type matmul(Rule& r) {
  const Shape& a = r.in(0).shape;
  const Shape& b = r.in(1).shape;
  expect(a.size() >= 2 && b.size() >= 2, "both operands need at least two axes");
  r.require(need::that(a.back(), Relation::equal, b.end()[-2], "cannot multiply ", a, " by ", b,
                       ": the inner sizes ", a.back(), " and ", b.end()[-2], " must be equal"));
  Shape shape = r.broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a.end()[-2], b.back()});
  return {r.common_dtype(), shape};
}

int channel_axis(const Rule& r) {
  expect(r.in(0).rank() >= 3, "the input needs at least three axes");
  return r.attrs.flag("channels_last") ? r.in(0).rank() - 1 : 1;
}

/// The images' shape, with each spatial size replaced by the number of windows along it.
Shape slide(Rule& r, Shape shape, const Shape& window) {
  const int count = static_cast<int>(window.size());
  const Shape& strides = r.positive_list("strides", count);
  const Shape& dilations = r.positive_list("dilations", count);
  const Shape& before = r.list("pads_before", count);
  const Shape& after = r.list("pads_after", count);
  const int first = r.attrs.flag("channels_last") ? 1 : 2;
  for (int i = 0; i < count; ++i) {
    Dim& size = shape[first + i];
    r.require(need::at_least("a side of its window", window[i], 1));
    r.require(need::at_least("its padding", before[i], 0));
    r.require(need::at_least("its padding", after[i], 0));
    const Dim padded = before[i] + size + after[i];
    const Dim reach = (window[i] - 1) * dilations[i] + 1;
    const Dim travel = padded - reach;
    const auto require_fit = [&, given = size](const Dim& lhs, const Dim& rhs) {
      r.require(need::that(lhs, Relation::at_most, rhs, "axis ", first + i, " has size ", given,
                           " (", padded, " with padding), which is too small for a window of ",
                           reach));
    };
    if (!r.attrs.flag("ceil_mode")) require_fit(reach, padded);
    // With ceil_mode, a last window counts only if it starts before the trailing padding.
    size = r.attrs.flag("ceil_mode")
               ? min(ceil_div(travel, strides[i]) + 1, ceil_div(before[i] + size, strides[i]))
               : floor_div(travel, strides[i]) + 1;
    require_fit(1, size);
  }
  return shape;
}

Shape convolve(Rule& r, const Shape& weights, const Dim& groups) {
  const int channels = channel_axis(r);
  expect(weights.size() == r.in(0).shape.size(), "the input and the weights differ in rank");
  r.require(need::equal("the number of its input's channels", r.in(0).shape[channels],
                        weights[1] * groups));
  r.require(need::that(weights[0], Relation::equal, floor_div(weights[0], groups) * groups,
                       "the number of its filters is ", weights[0],
                       ", and must be a multiple of its ", groups, " groups"));
  Shape shape = slide(r, r.in(0).shape, {weights.begin() + 2, weights.end()});
  shape[channels] = weights[0];
  return shape;
}

Type conv(Rule& r) {
  const Shape shape = convolve(r, r.in(1).shape, r.positive_list("groups", 1)[0]);
  if (r.arity() == 3) {
    expect(r.in(2).rank() == 1, "the bias must have one axis");
    r.require_axis("its bias", 2, 0, r.in(1).shape[0]);
  }
  return {r.common_dtype(), shape};
}

Type pool(Rule& r) {
  channel_axis(r);
  const bool finds = r.op() == Op::max_pool_indices;
  expect(!finds || !r.attrs.flag("channels_last"), "its channels come first");
  return {finds ? DType::i64 : r.in(0).dtype,
          slide(r, r.in(0).shape, r.positive_list("window", r.in(0).rank() - 2))};
}

Type col2im(Rule& r) {
  const Type& x = r.in(0);
  Shape shape = r.attrs.dims("image");
  expect(x.rank() == 4 && !shape.empty(), "it needs an input of 4 axes, and an image");
  expect(!r.attrs.flag("channels_last") && !r.attrs.flag("ceil_mode"),
         "it has neither channels_last nor ceil_mode");
  const Shape& window = r.list("window", std::ssize(shape));
  shape.insert(shape.begin(), {x.shape[0], x.shape[1]});
  const Shape counts = slide(r, shape, window);
  r.require(need::equal("the number of elements in a block", x.shape[2], product(window)));
  r.require(need::equal("the number of blocks", x.shape[3], product(std::span(counts).subspan(2))));
  return {x.dtype, shape};
}

Type layer_norm(Rule& r) {
  const Type& x = r.in(0);
  const int axis = r.axis();
  expect(r.attrs.real("epsilon") >= 0, "epsilon is negative");
  expect(r.op() == Op::rms_norm || r.arity() != 2, "a scale needs a shift");
  for (int i = 1; i < r.arity(); ++i) {
    expect(r.in(i).rank() == x.rank() - axis, "scale and shift must have the normalised axes");
    for (int a = axis; a < x.rank(); ++a)
      r.require_axis("its input", 0, a, r.in(i).shape[a - axis]);
  }
  return {r.common_dtype(), x.shape};
}

Type attention(Rule& r) {
  Shape shape = r.in(0).shape;
  const Shape& k = r.in(1).shape;
  const Shape& v = r.in(2).shape;
  expect(shape.size() >= 2 && k.size() == shape.size() && v.size() == shape.size(),
         "q, k and v need the same rank, at least 2");
  r.attrs.real("scale");
  for (int i = 0; i + 2 < std::ssize(shape); ++i) {
    r.require_axis("its queries", 0, i, k[i]);
    r.require_axis("its queries", 0, i, v[i]);
  }
  r.require(need::equal("the head size of its queries", shape.back(), k.back()));
  r.require(need::equal("the number of its keys", k.end()[-2], v.end()[-2]));
  shape.back() = (v.end()[-2].is_constant() ? v : k).end()[-2];
  if (r.arity() == 4) r.require_broadcasts_to(r.in(3).shape, shape);
  shape.back() = v.back();
  return {r.common_dtype(), shape};
}

Type quantization(Rule& r) {
  const bool inwards = r.op() == Op::quantize;
  expect(r.in(0).dtype == r.in(inwards ? 1 : 2).dtype, "the element types differ");
  const DType dtype = r.in(inwards ? 2 : 1).dtype;
  expect(inwards ? is_integer(dtype) : dtype != DType::boolean, "it cannot give ", dtype);
  r.require_broadcasts_to(r.in(1).shape, r.in(0).shape);
  r.require_broadcasts_to(r.in(2).shape, r.in(0).shape);
  return {dtype, r.in(0).shape};
}

/// Checks the operands after x of a product or convolution in 8 bits.
void expect_integer_operands(Rule& r, const Shape& grid, const Shape& weights, const Dim& columns) {
  const DType dtype = r.in(2).dtype;
  expect_operand(r, 1, "its input's scale and zero point",
                 r.in(0).dtype == DType::f32 && r.in(1).dtype == DType::f32, grid);
  expect_operand(r, 2, "its weights", dtype == DType::i8 || dtype == DType::u8, weights);
  expect_operand(r, 3, "its scales", r.in(3).dtype == DType::f32, {columns});
  expect_operand(r, 4, "its zero points", r.in(4).dtype == dtype, {columns});
}

Type quantized_conv(Rule& r) {
  const Shape& weights = r.in(2).shape;
  const Shape shape = convolve(r, weights, 1);
  expect_integer_operands(r, {2}, weights, weights[0]);
  return {DType::f32, shape};
}

Type quantized_matmul_of(Rule& r) {
  Type type = r.in(0);
  const bool packed = r.op() == Op::packed_matmul;
  const auto& [dtype, w] = r.in(packed ? 1 : 2);
  expect(type.rank() >= 2 && w.size() == (packed ? 3 : 2), "an operand has the wrong rank");
  const Dim depth = std::exchange(type.shape.back(), 2);
  if (packed) {
    const std::int64_t bits = r.attrs.integer("bits");
    expect(bits == 2 || bits == 4 || bits == 8, "'bits' must be 2, 4 or 8");
    r.require(need::at_most("the last size of its input", depth, w[1] * w[2] * (8 / bits)));
    expect_operand(r, 1, "its weights", dtype == DType::u8, w);
    expect_operand(r, 2, "its scales", is_float(r.in(2).dtype), {w[0], w[1]});
    expect_operand(r, 3, "its zero points", true,
                   r.in(3).rank() == 0 ? Shape() : Shape{w[0], w[1]});
  } else {
    expect_integer_operands(r, r.in(1).rank() == 1 ? Shape{2} : type.shape, {depth, w[1]}, w[1]);
  }
  type.shape.back() = w[packed ? 0 : 1];
  return type;
}

Type recurrence(Rule& r) {
  const CellKind& kind = CellKind::of(r.attrs);
  const Type& x = r.in(0);
  expect(x.rank() == 3 && r.in(1).rank() == 2, "an operand has the wrong rank");
  const Dim hidden = r.in(1).shape[0];
  const Dim width = hidden * kind.gates;
  const auto is_real = [&](int index) { return r.in(index).dtype == x.dtype; };
  r.require_axis("its input", 0, 2, width);
  expect_operand(r, 1, "its weights", is_real(1), {hidden, width});
  expect_operand(r, 2, "its bias", is_real(2), {width});
  expect_operand(r, 3, "its initial states", is_real(3), {kind.states, x.shape[1], hidden});
  for (int i = 4; i < r.arity(); ++i) {
    expect(i == 4 || is_real(4) != is_real(i), "an optional operand is repeated");
    is_real(i) ? expect_operand(r, i, "its peepholes", true, {hidden * 3})
               : expect_operand(r, i, "its lengths", r.in(i).dtype == DType::i64, {x.shape[1]});
  }
  return {x.dtype, {x.shape[0] + kind.states, x.shape[1], hidden}};
}

Type apply_rule(Rule& r) {
  if (info(r.op()).elementwise) return elementwise(r);
  if (is_reduction(r.op())) return reduce(r);
  switch (r.op()) {
    case Op::bind: r.list("symbols", element_count(r.extents(0))); return r.in(0);
    case Op::nonce: return {DType::i64, {}};
    case Op::text: return {r.attrs.dtype("to"), r.in(0).shape};
    case Op::branch:
    case Op::loop: return {DType::boolean, {}};
    case Op::custom:
    case Op::result: return {r.attrs.dtype("to"), r.attrs.dims("shape")};
    case Op::dims: return dims(r);
    case Op::iota: return {DType::i64, r.list("length", 1)};
    case Op::reshape: return reshape(r);
    case Op::transpose: return transpose(r);
    case Op::broadcast:
      r.require_broadcasts_to(r.in(0).shape, r.attrs.dims("shape"));
      return {r.in(0).dtype, r.attrs.dims("shape")};
    case Op::slice: return slice(r);
    case Op::concat: return concat(r);
    case Op::pad: return pad(r);
    case Op::gather: return gather(r);
    case Op::scatter: return scatter(r);
    case Op::bitcast: return bitcast(r);
    case Op::uniform: return uniform(r);
    case Op::top_k: return top_k(r);
    case Op::det: return det(r);
    case Op::fft: return fft(r);
    case Op::suppress: return suppress(r);
    case Op::nonzero: return {DType::i64, {r.in(0).rank(), r.list("count", 1)[0]}};
    case Op::first_equal:
      expect(r.in(0).rank() == 2, "the input needs two axes");
      return {DType::i64, {r.in(0).shape[0]}};
    case Op::stft: return stft(r);
    case Op::roi_pool: return roi_pool(r);
    case Op::forest: return forest(r);
    case Op::arg_max: return {DType::i64, resized(r, 1)};
    case Op::gather_elements: return gather_elements(r);
    case Op::compress: return compress(r);
    case Op::resample: return resample(r);
    case Op::grid_sample: return grid_sample(r);
    case Op::col2im: return col2im(r);
    case Op::matmul: return matmul(r);
    case Op::conv: return conv(r);
    case Op::max_pool:
    case Op::max_pool_indices:
    case Op::avg_pool: return pool(r);
    case Op::cumsum:
    case Op::cumprod:
    case Op::log_cumsum_exp:
    case Op::log_softmax:
    case Op::softmax: r.axis(); return r.in(0);
    case Op::rms_norm:
    case Op::layer_norm: return layer_norm(r);
    case Op::attention: return attention(r);
    case Op::quantize:
    case Op::dequantize: return quantization(r);
    case Op::choose_grid:
      expect(r.in(0).dtype == DType::f32, "it takes f32");
      return {DType::f32, {2}};
    case Op::quantized_conv: return quantized_conv(r);
    case Op::quantized_matmul:
    case Op::packed_matmul: return quantized_matmul_of(r);
    case Op::recurrence: return recurrence(r);
    default: fail(Code::internal, "the operator has no shape rule");
  }
}

bool in_domain(DType dtype, Domain domain) {
  switch (domain) {
    case Domain::number: return dtype != DType::boolean;
    case Domain::real: return is_float(dtype);
    case Domain::bits: return !is_float(dtype);
    default: return true;
  }
}

/// Strings can only be moved and compared, and seen as the i64 that stands for them.
bool takes_strings(const Rule& r) {
  if (r.op() == Op::cast) return r.attrs.dtype("to") == DType::i64;
  if (r.op() == Op::scatter) return r.attrs.text("combine") == "replace";
  if (picks_elements(r.op())) return r.op() != Op::arg_max;
  return is_host(r.op()) || r.op() == Op::equal || (r.op() >= Op::reshape && r.op() <= Op::gather);
}

Type infer_type(Rule& r) {
  const OpInfo& op = info(r.op());
  expect(r.arity() >= op.min_inputs && r.arity() <= op.max_inputs,
         "it has the wrong number of operands");
  expect(r.arity() == 0 || (r.in(0).dtype == DType::string ? takes_strings(r)
                                                           : in_domain(r.in(0).dtype, op.domain)),
         "it is not defined for this element type");
  Type type = apply_rule(r);
  expect(type.dtype != DType::string || is_host(r.op()) ||
             (r.arity() > 0 && r.in(r.op() == Op::select ? 1 : 0).dtype == DType::string),
         "it cannot make strings");
  if (type.rank() > kMaxRank) {
    fail(Code::unsupported, "its output has ", type.rank(), " axes, and the limit is ", kMaxRank);
  }
  for (const Dim& dim : type.shape)
    r.require(need::that(0, Relation::at_most, dim, "its output would have shape ", type.shape,
                         ", and no size may be negative"));
  return type;
}

}  // namespace

Inference infer(const Graph& graph, const Node& node, std::string_view origin) {
  const auto name = [&] { return origin.empty() ? label(node) : std::string(origin); };
  Rule rule(graph, node);
  Type type;
  try {
    type = infer_type(rule);
  } catch (const Fault& fault) {
    std::string operands;
    for (const ValueId input : node.inputs) {
      std::vector<std::string> sizes;
      for (const Dim& size : graph.shape(input)) sizes.push_back(plain_text(size, graph.symbols));
      operands += str(operands.empty() ? " of " : ", ", graph.type(input).dtype, sizes);
    }
    const Code code = fault.code() == Code::invalid_argument ? Code::invalid_model : fault.code();
    fail(code, name(), operands, ": ", fault.what());
  }
  for (Requirement& requirement : rule.requirements) {
    requirement.origin = name();
    requirement.check_possible(graph.symbols);
  }
  return {std::move(type), std::move(rule.requirements)};
}

}  // namespace plait::ir
