// Element-wise operators, fused.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/ir/op.h"
#include "kernels/gpu/printer.h"

namespace plait::gpu::kernels {

/// A function of some elements. Its values are numbered, the inputs first, and the last is its
/// result. Each is rounded to its type.
struct Formula {
  enum class Access : std::uint8_t {
    /// It has the result's shape.
    dense,
    broadcast,
    /// One element in memory.
    single,
    /// One element, whose bytes are an argument.
    literal,
  };
  struct Input {
    ir::DType dtype;
    Access access;
  };
  struct Operation {
    ir::Op op;
    ir::DType dtype;
    std::vector<int> operands;
    /// As `applied` takes it.
    int variant = 0;
  };

  std::vector<Input> inputs;
  std::vector<Operation> operations;
  /// The bytes of each literal, in order. They are no part of the source.
  Sizes literals;
};

/// Adds the literals as parameters. Returns statements that define them and the operations' values,
/// as v0, v1 and so on, and `result`.
std::string print_formula(Printer& printer, const Formula& formula);

/// Its buffers are the inputs that are no literals, and the output, which has `rank` axes.
Source chain_source(const Formula& formula, int rank);
/// `inputs` are the sizes of those buffers.
Grid chain_grid(const Formula& formula, std::span<const Extents> inputs, Extents output);

}  // namespace plait::gpu::kernels
