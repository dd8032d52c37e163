#pragma once

#include <onnxruntime_cxx_api.h>

#include <span>
#include <vector>

#include "runtime/onnxruntime/message.h"

namespace plait::onnxruntime {

/// Some nodes of a graph in running order, and the values that they exchange with the others.
struct Cut {
  std::vector<Ort::ConstNode> nodes;
  std::vector<Ort::ConstValueInfo> inputs;
  std::vector<Ort::ConstValueInfo> constants;
  std::vector<Ort::ConstValueInfo> outputs;
};

/// An ONNX file for the cut, which borrows the graph's weights. One that is only a probe, and will
/// never run, has all the sizes that the graph notes.
Message write_model(Ort::ConstGraph graph, const Cut& cut, bool is_probe = false);

/// A node's inputs that are not left out, and what its subgraphs take from outside.
std::vector<Ort::ConstValueInfo> reads_of(Ort::ConstNode node);

bool is_present(Ort::ConstValueInfo value);

/// Whether it is a tensor whose elements lie as Plait's do.
bool is_plain_tensor(Ort::ConstValueInfo value);

}  // namespace plait::onnxruntime
