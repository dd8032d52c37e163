#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "graph/shape/dim_program.h"
#include "plait/model.h"

namespace plait::core {

/// What a model takes and gives, and the checks that a request must pass to reach a plugin.
class Signature {
 public:
  explicit Signature(const ir::Graph& graph);

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  /// The position of an input. Throws if there is none of that name.
  std::size_t input_index(std::string_view name) const;

  /// Checks a request's inputs, puts them in the model's order at the start of `ordered`, and
  /// returns the value of each symbol.
  std::vector<std::int64_t> bind(const Tensors& given, std::vector<Tensor>& ordered) const;

 private:
  struct Axis {
    /// The register of its size.
    int size = 0;
    /// The symbol that it is, or -1.
    int symbol = -1;
  };
  struct Check {
    ir::Requirement requirement;
    int lhs = 0;
    int rhs = 0;
  };

  void order(const Tensors& given, std::vector<Tensor>& ordered) const;
  [[noreturn]] void reject_shape(std::size_t input, const Tensor& tensor, int symbol,
                                 std::span<const std::int64_t> symbols) const;
  [[noreturn]] void reject_sizes(const Check& check, std::span<const std::int64_t> symbols) const;

  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<std::string> symbols_;
  /// By symbol: the input and the axis that set it.
  std::vector<std::pair<int, int>> sources_;
  std::vector<std::vector<Axis>> axes_;
  std::vector<Check> checks_;
  ir::DimProgram dims_;
};

}  // namespace plait::core
