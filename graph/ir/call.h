#pragma once

#include <cstdint>
#include <span>

#include "graph/ir/attrs.h"
#include "graph/ir/dtype.h"
#include "graph/ir/op.h"

namespace plait::ir {

/// Borrowed elements, with their type and sizes.
template <class Pointer>
struct BasicView {
  DType dtype = DType::f32;
  std::span<const std::int64_t> extents;
  Pointer data = nullptr;
};
using ConstView = BasicView<const void*>;
using View = BasicView<void*>;

/// One primitive applied to real tensors. The shapes have passed inference and its requirements,
/// every attribute is constant, and the output is allocated and overlaps no input.
struct Call {
  Op op;
  const Attrs& attrs;
  std::span<const ConstView> inputs;
  View output;
};

/// Computes a primitive. It throws a fault for bad elements, such as an index out of range.
using Evaluator = void (*)(const Call&);

}  // namespace plait::ir
