#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/onnx/builder/onnx_value.h"

// The types of the values that enter and leave a region.
namespace plait::onnx {

/// A type as the outer graph can state it: a size that only the region knows is open.
struct OpenType {
  DType dtype = DType::f32;
  std::vector<std::optional<Dim>> shape;

  bool operator==(const OpenType&) const = default;
};

OpenType type_of(Expr x);
OpenType seen_from_outside(Body& region, Expr x);
/// Opens the sizes in which `other` may differ.
void widen(OpenType& type, const OpenType& other);
ir::Type with_new_symbols(Body& body, const OpenType& type);

/// Adds a `result` of a branch or a loop for each type.
std::vector<Expr> add_results(Body& outer, ir::ValueId node, const std::vector<OpenType>& types);

// As their namesakes in onnx_value.h, for lists.
std::vector<Kind> kinds_of(const std::vector<OnnxValue>& data);
/// Throws where there is none.
std::vector<Kind> common_kinds(std::vector<Kind> kinds, const std::vector<OnnxValue>& data);
std::vector<Expr> all_parts(Body& body, const std::vector<OnnxValue>& data,
                            const std::vector<Kind>& kinds);
std::vector<OnnxValue> assemble_all(const std::vector<Kind>& kinds, std::span<const Expr> parts);

/// As bool of rank 0.
Expr as_condition(Expr x);

}  // namespace plait::onnx
