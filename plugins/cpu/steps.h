// How nodes become steps. Each `add_` function appends one step, and is defined beside its kernel.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "graph/passes/fusion.h"
#include "plugins/cpu/weights.h"
#include "plugins/sdk/lowering.h"

namespace plait::cpu {

/// What is being built for one partition.
struct Compilation {
  const ir::Graph& graph() const { return lowering.graph(); }

  sdk::Lowering lowering;
  int threads = 1;
  bool winograd = true;
  WeightStore weights;
};

/// A matrix product or a convolution in f32, and what is fused after it.
struct Product {
  const ir::Node* node = nullptr;
  ir::Epilogue epilogue;
};

/// Products of one input by constant matrices, or pointwise convolutions of one image. If there
/// are several, none has a residual.
void add_linear(Compilation& compilation, std::span<const Product> products);
/// Any other matrix product.
void add_matmul(Compilation& compilation, const Product& product);
void add_conv(Compilation& compilation, const Product& product);
/// Any convolution: in either layout, of one to three axes, in groups, or by variable weights.
void add_onednn_conv(Compilation& compilation, const Product& product);

/// `operands` are the queries, keys, values and output.
void add_attention(Compilation& compilation, const ir::Node& node,
                   const std::array<ir::Permuted, 4>& operands);

/// Whether `add_chain` can compute the node.
bool fits_chain(const ir::Graph& graph, const ir::Node& node);
void add_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes);

// These take one node, and leave to the reference kernel the forms that they have no code for.
void add_layer_norm(Compilation& compilation, const ir::Node& node);
void add_softmax(Compilation& compilation, const ir::Node& node);
void add_sum(Compilation& compilation, const ir::Node& node);
void add_pool(Compilation& compilation, const ir::Node& node);
/// A transposition, a slice or a broadcast.
void add_strided_copy(Compilation& compilation, const ir::Node& node);
void add_concat(Compilation& compilation, const ir::Node& node);
void add_gather(Compilation& compilation, const ir::Node& node);

/// A step named after the node's operator, with the node's operands. It claims `row_axes` unless
/// the first input is a constant, whose rows would not be the requests'.
sdk::StepSpec spec_of(const ir::Graph& graph, const ir::Node& node, int row_axes = 0);

}  // namespace plait::cpu
