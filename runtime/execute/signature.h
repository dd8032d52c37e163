#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/onnx/import.h"
#include "graph/shape/dim_program.h"
#include "plait/model.h"
#include "runtime/compile/size_checks.h"
#include "runtime/execute/request_strings.h"

namespace plait::core {

/// What a model takes and gives, and the checks of a request's tensors against that.
class Signature {
 public:
  explicit Signature(const onnx::Import& model);

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  const std::vector<TensorInfo>& defaults() const { return defaults_; }

  /// These two throw if there is none of that name.
  void check_input_name(std::string_view name) const;
  std::size_t output_index(std::string_view name) const;

  /// Whether a request can have a departure that is not empty.
  static bool allows_departures(const onnx::Import& model);
  onnx::Departure departure_of(const Tensors& given) const;

  /// Checks a request's inputs, puts them in the order of the graph's ports at the start of
  /// `ports`, and returns the value of each symbol. Those that nodes set are 0.
  std::vector<std::int64_t> bind(const Tensors& given, std::vector<Tensor>& ports,
                                 Texts& texts) const;

  /// Checks buffers for outputs, and puts them in the order of the outputs. They may lie on other
  /// tensors only with `may_overlap`.
  std::vector<std::optional<NamedTensor>> order_buffers(const Tensors& buffers,
                                                        const Tensors& inputs,
                                                        bool may_overlap) const;

 private:
  struct Axis {
    /// The register of its size.
    int size = 0;
    /// The symbol that it is, or -1.
    int symbol = -1;
  };
  struct Source {
    int symbol = 0;
    int port = 0;
    int axis = 0;
  };
  struct Port {
    int input = 0;
    std::vector<Axis> axes;
  };

  void place(std::size_t input, const Tensor& tensor, std::span<Tensor> ports) const;
  void order(const Tensors& given, std::span<Tensor> ports, Texts& texts) const;
  [[noreturn]] void reject_shape(std::size_t input, const Tensor& tensor, int symbol,
                                 std::span<const std::int64_t> symbols) const;

  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<TensorInfo> defaults_;
  SymbolNames symbols_;
  /// By input.
  std::vector<std::size_t> first_ports_;
  std::vector<Port> ports_;
  std::vector<Source> sources_;
  ir::DimProgram dims_;
};

}  // namespace plait::core
