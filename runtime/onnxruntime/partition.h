#pragma once

#include <onnxruntime_cxx_api.h>

#include <string>
#include <vector>

#include "plait/core.h"
#include "runtime/onnxruntime/model_writer.h"

namespace plait::onnxruntime {

/// A cut that Plait has compiled, behind the node that ONNX Runtime fuses it into. Any number of
/// threads may run it at once, and their requests weave.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(const Core& core, const CompileOptions& options, Ort::ConstGraph graph, const Cut& cut);

  /// Learns where that node has the model's inputs and outputs.
  void attach(Ort::ConstNode fused);

 private:
  void run(Ort::KernelContext context) const;

  Model model_;
  /// By input of the model: its position in the node.
  std::vector<std::size_t> inputs_;
  /// By output of the node: its position in the model.
  std::vector<std::size_t> outputs_;
};

/// The exception that is being handled, as ONNX Runtime takes it.
OrtStatus* current_status() noexcept;

template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

}  // namespace plait::onnxruntime
