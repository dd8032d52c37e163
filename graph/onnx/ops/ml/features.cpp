// The operators of ai.onnx.ml that prepare features, encode labels, or make and read maps.
#include <array>
#include <cmath>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/lookup.h"
#include "graph/onnx/ops/ml/scores.h"
#include "graph/onnx/ops/strings.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr converted(Expr x, DType dtype) {
  const bool has_text = (x.dtype() == DType::string) != (dtype == DType::string);
  return has_text ? convert_text(x, dtype) : cast(x, dtype);
}

Expr extract_features(Operation& op) {
  const Expr x = op.input(0);
  const Expr y = gather(x, checked_positions(flattened(op.input(1)), x.size(-1)), x.rank() - 1);
  return x.rank() == 1 ? reshape(y, {1, y.size(0)}) : y;
}

Expr binarize(Operation& op) {
  const Expr x = op.input(0);
  const Expr reals = ir::is_float(x.dtype()) ? x : cast(x, DType::f64);
  return cast(less(reals.scalar(op.real("threshold", 0)), reals), x.dtype());
}

Expr vectorize_features(Operation& op) {
  const Integers widths = op.integers("inputdimensions");
  if (widths.size() != op.input_count()) reject("'inputdimensions' must have one entry an input");
  std::vector<Expr> parts;
  for (const Expr x : op.inputs()) {
    const Shape shape = x.rank() < 2 ? Shape{1, ir::product(x.shape())}
                                     : Shape{x.size(0), ir::product(x.shape_from(1))};
    const Expr rows = reshape(cast(x, DType::f32), shape);
    parts.push_back(
        pad(rows, {0, 0}, {0, widths[parts.size()] - shape[1]}, "constant", rows.scalar(0)));
  }
  return concat(parts, 1);
}

Expr impute(Operation& op) {
  const Expr x = op.input(0);
  const double real = op.real("replaced_value_float", 0);
  const std::int64_t whole = op.integer("replaced_value_int64", 0);
  // As in ONNX Runtime, the first value serves all features unless each has its own.
  const auto fitted = [&](auto values) {
    const bool is_known = x.rank() > 0 && x.size(-1).is_constant();
    if (is_known && !values.empty() && std::ssize(values) != x.size(-1).constant())
      values.resize(1);
    return values;
  };
  if (!ir::is_float(x.dtype())) {
    return select(
        equal(x, size_value(op.builder(), whole, x.dtype())),
        integer_list(op.builder(), fitted(op.integers("imputed_value_int64s")), x.dtype()), x);
  }
  return select(std::isnan(real) ? is_nan(x) : equal(x, x.scalar(real)),
                real_list(op.builder(), fitted(op.reals("imputed_value_floats")), x.dtype()), x);
}

Expr normalize(Operation& op) {
  const Expr x = feature_rows(op);
  const std::string_view norm = op.choice("norm", {"MAX", "L1", "L2"});
  const Expr size = norm == "MAX"  ? reduce(Op::reduce_max, x, {1})
                    : norm == "L1" ? reduce(Op::reduce_sum, abs(x), {1})
                                   : sqrt(reduce(Op::reduce_sum, x * x, {1}));
  return reshape(x / select(equal(size, x.scalar(0)), x.scalar(1), size), op.input(0).shape());
}

Expr scale(Operation& op) {
  Expr x = op.input(0);
  if (x.dtype() != DType::f64) x = cast(x, DType::f32);
  if (op.has("offset")) x = x - real_list(op.builder(), op.reals("offset"), x.dtype());
  if (op.has("scale")) x = x * real_list(op.builder(), op.reals("scale"), x.dtype());
  return cast(x, DType::f32);
}

Expr one_hot_encode(Operation& op) {
  const Expr categories = labels_of(op, "cats_int64s", "cats_strings");
  const Expr x = op.input(0);
  const Expr found = positions_in(categories, ir::is_float(x.dtype()) ? cast(x, DType::i64) : x);
  const Dim count = categories.size(0);
  if (!op.flag("zeros", true)) {
    const Expr missing = cast(equal(flattened(found), found.scalar(0)), DType::i64);
    const Dim unknown = op.bind_sizes(reduce(Op::reduce_sum, missing, {0}))[0];
    op.require(need::that(unknown, ir::Relation::equal, 0, "its input has ", unknown,
                          " elements that are none of its categories"));
  }
  return cast(equal(with_trailing_axes(found, 1), iota(op.builder(), count) + 1), DType::f32);
}

/// LabelEncoder's list of keys or of values.
Expr listed(Operation& op, const std::string& role) {
  if (op.has(role + "_tensor")) return op.tensor(role + "_tensor");
  if (op.has(role + "_floats")) return real_list(op.builder(), op.reals(role + "_floats"));
  return labels_of(op, role + "_int64s", role + "_strings");
}

Expr translated(Operation& op, Expr keys, Expr values) {
  if (keys.rank() != 1 || keys.shape() != values.shape())
    reject("its keys and its values must be lists of one length");
  for (const auto* name : {"default_float", "default_int64", "default_string"}) op.ignore(name);
  const DType dtype = values.dtype();
  const Expr otherwise =
      op.has("default_tensor") ? op.tensor("default_tensor")
      : dtype == DType::string
          ? op.strings({op.has("default_string") ? op.text("default_string") : "_Unused"})
      : ir::is_float(dtype) ? real_list(op.builder(), {op.real("default_float", -0.0)}, dtype)
                            : integer_list(op.builder(), {op.integer("default_int64", -1)}, dtype);
  return gather(concat({reshape(otherwise, {1}), values}, 0), positions_in(keys, op.input(0)), 0);
}

/// From strings to numbers or back, as the input's type says.
Expr translated_either_way(Operation& op, const Names& names, const Integers& numbers) {
  const Expr strings = op.strings(names);
  const Expr integers = integer_list(op.builder(), numbers);
  return op.input(0).dtype() == DType::string ? translated(op, strings, integers)
                                              : translated(op, integers, strings);
}

Expr map_categories(Operation& op) {
  return translated_either_way(op, op.texts("cats_strings"), op.integers("cats_int64s"));
}

Expr encode_labels(Operation& op) {
  if (op.has("classes_strings")) {
    const Names classes = op.texts("classes_strings");
    return translated_either_way(op, classes, axis_range(0, std::ssize(classes)));
  }
  const Expr keys = listed(op, "keys");
  return translated(op, keys, listed(op, "values"));
}

std::vector<OnnxValue> zip_map(Operation& op) {
  const Expr keys = labels_of(op, "classlabels_int64s", "classlabels_strings");
  const Expr rows = feature_rows(op);
  op.require_axis("its input", rows, 1, keys.size(0));
  return {Map{keys, reshape(rows, {rows.size(0), keys.size(0)})}};
}

Map map_input(Operation& op) {
  const OnnxValue given = op.onnx_value(0);
  const auto* map = std::get_if<Map>(&given);
  if (map == nullptr || map->values.rank() != 1) reject("its input must be a map");
  op.require_axis("its values", map->values, 0, map->keys.size(0));
  return *map;
}

/// [1, width], with each value one before its place. Those whose place is 0 are dropped.
Expr spread(Expr values, Expr places, const Dim& width, Expr otherwise) {
  const Expr all = scatter_rows(broadcast(otherwise, {width + 1}), places, values, "replace");
  return reshape(slice_axis(all, 0, 1, width), {1, width});
}

Expr vectorize_map(Operation& op) {
  const auto [keys, values] = map_input(op);
  const Expr vocabulary = labels_of(op, "int64_vocabulary", "string_vocabulary");
  return spread(values, positions_in(vocabulary, keys), vocabulary.size(0), values.scalar(0));
}

Expr cast_map(Operation& op) {
  const auto [keys, given] = map_input(op);
  if (keys.dtype() != DType::i64) reject("its keys must be i64");
  const std::string_view to = op.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"});
  const Expr values = converted(given, to == "TO_FLOAT"   ? DType::f32
                                       : to == "TO_INT64" ? DType::i64
                                                          : DType::string);
  const std::int64_t width = op.integer("max_map", 1);
  if (op.choice("map_form", {"DENSE", "SPARSE"}) == "SPARSE") {
    if (width < 1) reject("'max_map' must be positive");
    const Expr fits =
        less_equal(keys.scalar(0), keys) & less(keys, size_value(op.builder(), width));
    return spread(values, select(fits, keys + 1, keys.scalar(0)), width,
                  to == "TO_STRING" ? op.strings({"0"}) : values.scalar(0));
  }
  const Expr order = make(Op::top_k, {with_trailing_axes(keys, 1)}, {{"count", keys.size(0)}});
  return reshape(gather(values, order, 0), {1, keys.size(0)});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ai.onnx.ml.ArrayFeatureExtractor", extract_features},
    {"ai.onnx.ml.Binarizer", binarize},
    {"ai.onnx.ml.CastMap", cast_map},
    {"ai.onnx.ml.CategoryMapper", map_categories},
    {"ai.onnx.ml.DictVectorizer", vectorize_map},
    {"ai.onnx.ml.FeatureVectorizer", vectorize_features},
    {"ai.onnx.ml.Imputer", impute},
    {"ai.onnx.ml.LabelEncoder", encode_labels},
    {"ai.onnx.ml.Normalizer", normalize},
    {"ai.onnx.ml.OneHotEncoder", one_hot_encode},
    {"ai.onnx.ml.Scaler", scale},
    {"ai.onnx.ml.ZipMap", zip_map},
});

}  // namespace

Family ml_feature_operators() { return kOperators; }

}  // namespace plait::onnx
