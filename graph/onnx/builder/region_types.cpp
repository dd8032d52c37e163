#include "graph/onnx/builder/region_types.h"

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

OpenType type_of(Expr x) {
  const Shape shape = x.shape();
  return {x.dtype(), {shape.begin(), shape.end()}};
}

OpenType seen_from_outside(Body& region, Expr x) {
  OpenType type = type_of(x);
  for (std::optional<Dim>& size : type.shape) {
    if (!region.is_inherited(*size)) size.reset();
  }
  return type;
}

void widen(OpenType& type, const OpenType& other) {
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis] != other.shape[axis]) type.shape[axis].reset();
  }
}

ir::Type with_new_symbols(Body& body, const OpenType& type) {
  Shape shape;
  for (const auto& size : type.shape) shape.push_back(size ? *size : body.builder().new_symbol());
  return {type.dtype, shape};
}

std::vector<Expr> add_results(Body& outer, ir::ValueId node, const std::vector<OpenType>& types) {
  std::vector<Expr> results;
  for (const OpenType& type : types) {
    Integers open;
    for (std::int64_t axis = 0; axis < std::ssize(type.shape); ++axis) {
      if (!type.shape[axis]) open.push_back(axis);
    }
    const ir::Attrs attrs{{"index", results.size()},
                          {"to", type.dtype},
                          {"shape", with_new_symbols(outer, type).shape},
                          {"axes", open}};
    results.push_back(make(Op::result, {{outer.builder(), node}}, attrs));
  }
  return results;
}

std::vector<Expr> all_parts(Body& body, const std::vector<OnnxValue>& data,
                            const std::vector<Kind>& kinds) {
  std::vector<Expr> parts;
  for (std::size_t i = 0; i < data.size(); ++i) {
    for (const Expr part : parts_of(body, data[i], kinds[i])) parts.push_back(part);
  }
  return parts;
}

std::vector<OnnxValue> assemble_all(const std::vector<Kind>& kinds, std::span<const Expr> parts) {
  std::vector<OnnxValue> data;
  for (const Kind& kind : kinds) data.push_back(assemble(kind, parts));
  return data;
}

std::vector<Kind> kinds_of(const std::vector<OnnxValue>& data) {
  std::vector<Kind> kinds;
  for (const OnnxValue& onnx_value : data) kinds.push_back(kind_of(onnx_value));
  return kinds;
}

std::vector<Kind> common_kinds(std::vector<Kind> kinds, const std::vector<OnnxValue>& data) {
  if (kinds.size() != data.size()) reject("a subgraph has the wrong number of outputs");
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const auto common = common_kind(kinds[i], kind_of(data[i]));
    if (!common) {
      refuse("a value that changes from ", describe(kinds[i]), " to ", describe(kind_of(data[i])));
    }
    kinds[i] = *common;
  }
  return kinds;
}

Expr as_condition(Expr x) {
  if (x.dtype() != DType::boolean) reject("a condition must be bool");
  return reshape(x, {});
}

}  // namespace plait::onnx
