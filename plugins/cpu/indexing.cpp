// Steps whose indices are elements of a tensor. None is row-wise: an index out of range must fail
// its own request only.
#include <algorithm>
#include <cstring>
#include <utility>

#include "graph/ir/fault.h"
#include "kernels/cpu/gemm.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/split.h"
#include "plugins/cpu/steps.h"

namespace plait::cpu {
namespace {

/// The indices, of i32 if `narrow` and else of i64, as positions from the start of an axis of
/// `size` elements.
const std::int64_t* checked_indices(const void* indices, bool narrow, std::int64_t count,
                                    std::int64_t size, sdk::Workspace& workspace) {
  auto* positions = workspace.scratch<std::int64_t>(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t index = narrow ? static_cast<const std::int32_t*>(indices)[i]
                                      : static_cast<const std::int64_t*>(indices)[i];
    if (index < -size || index >= size) {
      ir::fail(ir::Code::invalid_argument, "index ", index, " is out of range: ",
               size == 0 ? "the axis is empty"
                         : ir::str("the valid range is ", -size, " to ", size - 1));
    }
    positions[i] = index < 0 ? index + size : index;
  }
  return positions;
}

/// `kBytes` is `bytes` where that is one element's, so that no call is made; else 0.
template <std::int64_t kBytes>
void copy_picked(const std::byte* table, const std::int64_t* positions, std::int64_t count,
                 std::int64_t bytes, std::byte* to) {
  const std::int64_t size = kBytes > 0 ? kBytes : bytes;
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * size, table + positions[i] * size, size);
  }
}

auto copier_for(std::int64_t bytes) {
  switch (bytes) {
    case 1: return copy_picked<1>;
    case 4: return copy_picked<4>;
    case 8: return copy_picked<8>;
    default: return copy_picked<0>;
  }
}

class GatherKernel {
 public:
  struct Params {
    std::int64_t tables = 0;
    std::int64_t table_rows = 0;
    std::int64_t row_bytes = 0;
    std::int64_t indices = 0;
  };

  GatherKernel(std::int64_t element_bytes, std::size_t axis, bool narrow)
      : element_bytes_(element_bytes), axis_(axis), narrow_(narrow) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents input = shapes.inputs[0];
    params = {.tables = volume(input.first(axis_)),
              .table_rows = input[axis_],
              .row_bytes = volume(input.subspan(axis_ + 1)) * element_bytes_,
              .indices = volume(shapes.inputs[1])};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t* positions =
        checked_indices(io.inputs[1], narrow_, params.indices, params.table_rows, workspace);
    const std::int64_t bytes = params.row_bytes;
    const auto copy = copier_for(bytes);
    split(workspace.threads(), {0, params.tables * params.indices},
          bytes * kByteWork + kElementWork, [&](Range rows, int /*thread*/) {
            for (std::int64_t row = rows.begin; row < rows.end;) {
              const std::int64_t first = row % params.indices;
              const std::int64_t count = std::min(params.indices - first, rows.end - row);
              copy(io.input<std::byte>(0) + row / params.indices * params.table_rows * bytes,
                   positions + first, count, bytes, io.output<std::byte>() + row * bytes);
              row += count;
            }
          });
  }

 private:
  std::int64_t element_bytes_;
  std::size_t axis_;
  bool narrow_;
};

/// Looks rows up in a table that is kept only as the columns of a product's packed weights.
class PackedGatherKernel {
 public:
  struct Params {
    std::int64_t indices = 0;
  };

  PackedGatherKernel(Weights packed, std::int64_t rows, std::int64_t width, bool narrow)
      : packed_(std::move(packed)), rows_(rows), width_(width), narrow_(narrow) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.indices = volume(shapes.inputs[0]);
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t* positions =
        checked_indices(io.inputs[0], narrow_, params.indices, rows_, workspace);
    const std::int64_t panel = panel_width();
    split(workspace.threads(), {0, params.indices}, width_ * panel * kElementWork,
          [&](Range rows, int /*thread*/) {
            for (std::int64_t row = rows.begin; row < rows.end; ++row) {
              const std::int64_t lane = positions[row] % panel;
              copy_matrix(
                  {packed_.get() + (positions[row] - lane) * width_ + lane, 1, width_, 0, panel},
                  io.output<float>() + row * width_, width_);
            }
          });
  }

 private:
  Weights packed_;
  std::int64_t rows_;
  std::int64_t width_;
  bool narrow_;
};

/// Replaces rows of any type, or adds to rows of f32.
class ScatterKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t width = 0;
    std::int64_t indices = 0;
  };

  ScatterKernel(std::int64_t element_bytes, bool adds)
      : element_bytes_(element_bytes), adds_(adds) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params = {shapes.inputs[0][0], volume(shapes.inputs[0].subspan(1)), shapes.inputs[1][0]};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t* positions =
        checked_indices(io.inputs[1], false, params.indices, params.rows, workspace);
    const std::int64_t bytes = params.width * element_bytes_;
    std::memcpy(io.outputs[0], io.inputs[0], params.rows * bytes);
    for (std::int64_t i = 0; i < params.indices; ++i) {
      if (adds_) {
        float* row = io.output<float>() + positions[i] * params.width;
        const float* terms = io.input<float>(2) + i * params.width;
        for (std::int64_t j = 0; j < params.width; ++j) row[j] += terms[j];
      } else {
        std::memcpy(io.output<std::byte>() + positions[i] * bytes,
                    io.input<std::byte>(2) + i * bytes, bytes);
      }
    }
  }

 private:
  std::int64_t element_bytes_;
  bool adds_;
};

bool has_narrow_indices(const ir::Graph& graph, const ir::Node& node) {
  return graph.type(node.inputs[1]).dtype == ir::DType::i32;
}

}  // namespace

void add_gather(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  compilation.lowering.add(spec_of(graph, node),
                           GatherKernel(element_bytes(graph, node), node.attrs.integer("axis"),
                                        has_narrow_indices(graph, node)));
}

void add_packed_gather(Compilation& compilation, const ir::Node& node, ir::ValueId transposed) {
  const ir::Graph& graph = compilation.graph();
  const std::vector<std::int64_t> table = graph.extents(node.inputs[0]);
  const Weights packed = packed_matrix(compilation, transposed);
  compilation.lowering.take_constant(node.inputs[0]);
  compilation.lowering.add(
      {.kernel = "gather from packed weights",
       .node = node.name,
       .inputs = {node.inputs[1]},
       .outputs = {node.output}},
      PackedGatherKernel(packed, table[0], table[1], has_narrow_indices(graph, node)));
}

void add_scatter(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const std::string& combine = node.attrs.text("combine");
  const bool adds = combine == "add" && graph.type(node.output).dtype == ir::DType::f32;
  if (!adds && combine != "replace") return compilation.lowering.add_reference(node);
  compilation.lowering.add(spec_of(graph, node), ScatterKernel(element_bytes(graph, node), adds));
}

}  // namespace plait::cpu
