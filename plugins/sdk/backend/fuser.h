// The fusion driver. A back end lists its fusions and its kernels for single nodes in two tables
// (see plugins/cpu/lower/lower.cpp), and `Fuser::add_steps` divides a graph among them.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "graph/passes/fusion.h"
#include "graph/passes/match.h"
#include "graph/passes/pages.h"
#include "graph/passes/pass.h"
#include "plugins/sdk/backend/lowering.h"

namespace plait::sdk {

/// A matmul or a convolution, and what is fused with it.
struct FusedGemm {
  const ir::Node* node = nullptr;
  ir::Epilogue epilogue;
  /// Set by a back end that reads transposed operands in place: the two as they are stored, and
  /// whether that is with their last two axes exchanged.
  std::array<ir::ValueId, 2> stored{};
  std::array<bool, 2> transposed{};
};

struct FusedAttention {
  const ir::Node* node = nullptr;
  /// The queries, keys, values and output. With pages, the keys and values are not set.
  std::array<ir::Permuted, 4> operands{};
  std::optional<ir::Pages> pages{};

  /// A step's inputs are the queries, keys, values and any bias. With pages, the keys and values
  /// are those that are added, and their two pools and the slots come last.
  void set_operands(StepSpec& spec) const {
    spec.inputs[0] = operands[0].stored;
    for (std::size_t i = 0; i < 2; ++i)
      spec.inputs[i + 1] = pages ? pages->operands[i].added : operands[i + 1].stored;
    if (pages) {
      spec.kernel = "paged_attention";
      spec.inputs.insert(spec.inputs.end(),
                         {pages->operands[0].pool, pages->operands[1].pool, pages->slots});
    }
    spec.outputs = {operands[3].stored};
  }
};

/// `Compilation` is the back end's state for one partition, with its `Lowering` as `lowering`.
template <class Compilation>
class Fuser : public ir::Fusion {
 public:
  /// Takes and places a node, with what can share its step, or leaves it to later rules.
  struct Rule {
    void (*fuse)(Fuser&, const ir::Node&);
    /// Names that any rule may ask `enabled` for. Users can switch them off even if none does.
    std::array<const char*, 2> passes{};
    /// Whether it is offered the last node first.
    bool backwards = false;
  };

  /// For a node that no rule takes.
  struct Kernel {
    ir::Op op;
    void (*add)(Compilation&, const ir::Node&);
  };

  /// Offers each rule in turn all the nodes that are still free. A node that is left and has no
  /// kernel gets the reference's, so a device with its own memory must have declined it.
  static void add_steps(Compilation& compilation, const ir::PassEnabled& enabled,
                        std::span<const Rule> rules, std::span<const Kernel> kernels) {
    Fuser fuser(compilation);
    const std::vector<ir::Node>& nodes = fuser.graph.nodes;
    for (const Rule& rule : rules) {
      for (const char* pass : rule.passes) {
        if (pass != nullptr) fuser.passes_[pass] = enabled(pass);
      }
    }
    for (const Rule& rule : rules) {
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        const ir::Node& node = nodes[rule.backwards ? nodes.size() - 1 - i : i];
        if (!fuser.is_taken(node)) rule.fuse(fuser, node);
      }
    }
    for (const ir::Node& node : nodes) {
      if (const auto step = fuser.steps_.find(node.output); step != fuser.steps_.end()) {
        step->second();
      } else if (!fuser.is_taken(node)) {
        const auto kernel = std::ranges::find(kernels, node.op, &Kernel::op);
        kernel != kernels.end() ? kernel->add(compilation, node)
                                : compilation.lowering.add_reference(node);
      }
    }
  }

  Compilation& compilation;
  const ir::Graph& graph;
  /// From `ir::transposed_weights`.
  const std::vector<bool> transposed_weights;

  bool enabled(std::string_view pass) const { return passes_.at(pass); }

  /// Has `add(compilation, arguments...)` append a step in the place of the node that computes
  /// `last`, where all that the step reads must have been computed. The arguments are copied.
  template <class Add, class... Arguments>
  void place(ir::ValueId last, Add add, Arguments... arguments) {
    steps_[last] = std::bind_front(add, std::ref(compilation), std::move(arguments)...);
  }

  /// Takes a matmul and, under "fuse-epilogues", what `take_epilogue` and `take_activation` find.
  FusedGemm take_gemm(const ir::Node& node, const ir::NodeFilter& is_activation,
                      const ir::NodeFilter& fits_activation, std::size_t max_values) {
    take(node);
    FusedGemm fused{&node, {.output = node.output}};
    if (enabled("fuse-epilogues")) {
      fused.epilogue = take_epilogue(node, is_activation);
      take_activation(fused.epilogue, fits_activation, max_values);
    }
    return fused;
  }

  /// Places a matmul whose inputs after the first `shared` are weights. Under "merge-projections",
  /// those that share these inputs and `add`, such as Q, K and V, become one step, unless they have
  /// a residual.
  void place_projection(const FusedGemm& fused, int shared,
                        void (*add)(Compilation&, std::span<const FusedGemm>)) {
    const ir::Node& node = *fused.node;
    if (!enabled("merge-projections") || fused.epilogue.residual)
      return place(fused.epilogue.output, add, std::vector{fused});
    std::vector<FusedGemm>& merged =
        projections_[add][{node.inputs.begin(), node.inputs.begin() + shared}];
    // They read only their common inputs and constants, so all can run as early as the first.
    if (merged.empty()) steps_[node.output] = [this, add, &merged] { add(compilation, merged); };
    merged.push_back(fused);
  }

  /// Takes attention and, under "fuse-transposes", the broadcasts and transpositions around it and
  /// the look-up of a paged cache. With `dense_rows`, the operands' last axes stay in place.
  FusedAttention take_attention(const ir::Node& node, bool dense_rows) {
    take(node);
    const bool fuse = enabled("fuse-transposes");
    FusedAttention fused{&node};
    if (fuse) fused.pages = ir::take_pages(*this, graph, node);
    for (std::size_t i = 0; i < (fused.pages ? 1 : 3); ++i) {
      const ir::ValueId id =
          fuse ? take_input_broadcast(node.inputs[i], i < 2 ? 1 : 2) : node.inputs[i];
      const ir::Node* transpose = graph.producer(id, ir::Op::transpose);
      const bool fits =
          fuse && transpose != nullptr &&
          (!dense_rows || transpose->attrs.integers("perm").back() == graph.type(id).rank() - 1);
      fused.operands[i] = fits ? take_input_transpose(id) : ir::unpermuted(graph, id);
    }
    fused.operands[3] =
        fuse ? take_output_transpose(node.output) : ir::unpermuted(graph, node.output);
    return fused;
  }

 private:
  explicit Fuser(Compilation& given)
      : ir::Fusion(given.lowering.graph()),
        compilation(given),
        graph(given.lowering.graph()),
        transposed_weights(ir::transposed_weights(graph)) {}

  std::map<std::string_view, bool> passes_;
  /// By the output of the node in whose place each runs.
  std::map<ir::ValueId, std::function<void()>> steps_;
  std::map<void (*)(Compilation&, std::span<const FusedGemm>),
           std::map<std::vector<ir::ValueId>, std::vector<FusedGemm>>>
      projections_;
};

}  // namespace plait::sdk
