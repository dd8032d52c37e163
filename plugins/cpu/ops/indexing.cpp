// Steps whose indices are elements of a tensor. None is row-wise unless those are constant: an
// index out of range must fail its own request only.
#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fault.h"
#include "kernels/cpu/elementwise/scalar.h"
#include "kernels/cpu/gemm/gemm.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/ops/indices.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Calls `body(bytes)`, where that is a constant if it is one element's, so that a copy is no call.
template <class Body>
void with_size(std::int64_t bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(std::integral_constant<std::int64_t, 1>());
    case 4: return body(std::integral_constant<std::int64_t, 4>());
    case 8: return body(std::integral_constant<std::int64_t, 8>());
    default: return body(bytes);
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
    const Indices indices{io.inputs[1], narrow_, params.table_rows};
    indices.check(params.indices);
    const std::int64_t bytes = params.row_bytes;
    split(workspace.threads(), {0, params.tables * params.indices},
          bytes * kByteWork + kElementWork, [&](Range rows, int /*thread*/) {
            const std::int64_t table_bytes = params.table_rows * bytes;
            with_size(bytes, [&, indices, count = params.indices](auto size) {
              const std::byte* table = io.input<std::byte>(0) + rows.begin / count * table_bytes;
              std::byte* to = io.output<std::byte>() + rows.begin * size;
              for (std::int64_t left = rows.size(), i = rows.begin % count; left > 0; --left) {
                std::memcpy(std::exchange(to, to + size), table + indices[i] * size, size);
                if (++i < count) continue;
                i = 0;
                table += table_bytes;
              }
            });
          });
  }

 private:
  std::int64_t element_bytes_;
  std::size_t axis_;
  bool narrow_;
};

class GatherElementsKernel {
 public:
  struct Params {
    std::int64_t elements = 0;
    std::int64_t width = 0;  ///< Of a line of indices, along their last axis.
    std::int64_t size = 0;
    std::int64_t stride = 0;
    std::int64_t step = 0;  ///< In x, from one element of a line to the next.
    StridedLayout lines;
    std::int64_t indices = 0;
    StridedLayout index_lines;
  };

  GatherElementsKernel(std::int64_t element_bytes, std::size_t axis, bool narrow)
      : element_bytes_(element_bytes), axis_(axis), narrow_(narrow) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents output = shapes.outputs[0];
    Strides strides = broadcast_strides(shapes.inputs[0], output.size());
    params.stride = std::exchange(strides[axis_], 0);
    params.size = shapes.inputs[0][axis_];
    params.elements = volume(output);
    params.width = output.back();
    params.step = strides[output.size() - 1];
    params.lines = layout_of(output.first(output.size() - 1), strides);
    params.indices = volume(shapes.inputs[1]);
    params.index_lines = layout_of(output.first(output.size() - 1),
                                   broadcast_strides(shapes.inputs[1], output.size()));
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const Indices indices{io.inputs[1], narrow_, params.size};
    indices.check(params.indices);
    split(workspace.threads(), {0, params.elements}, 2 * kElementWork,
          [&](Range elements, int /*thread*/) {
            for_each_line(params.width, elements, [&](std::int64_t line, Range columns) {
              with_size(element_bytes_, [&, indices, stride = params.stride,
                                         step = params.step](auto size) {
                const std::byte* from = io.input<std::byte>(0) + params.lines.offset(line) * size;
                const std::int64_t start = params.index_lines.offset(line);
                std::byte* to = io.output<std::byte>() + line * params.width * size;
                for (std::int64_t i = columns.begin; i < columns.end; ++i) {
                  std::memcpy(to + i * size, from + (indices[start + i] * stride + i * step) * size,
                              size);
                }
              });
            });
          });
  }

 private:
  std::int64_t element_bytes_;
  std::size_t axis_;
  bool narrow_;
};

class CompressKernel {
 public:
  struct Params {
    std::int64_t tables = 0;
    std::int64_t table_rows = 0;
    std::int64_t row_bytes = 0;
    std::int64_t length = 0;
    std::int64_t count = 0;
  };

  CompressKernel(std::int64_t element_bytes, std::size_t axis)
      : element_bytes_(element_bytes), axis_(axis) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents input = shapes.inputs[0];
    params = {volume(input.first(axis_)), input[axis_],
              volume(input.subspan(axis_ + 1)) * element_bytes_, shapes.inputs[1][0],
              shapes.outputs[0][axis_]};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t rows = params.table_rows;
    const std::int64_t length = params.length;
    const std::int64_t count = params.count;
    const auto* mask = io.input<std::uint8_t>(1);
    const auto copy = [=, &io](std::int64_t table, auto size) {
      const std::byte* from = io.input<std::byte>(0) + table * rows * size;
      std::byte* to = io.output<std::byte>() + table * count * size;
      std::int64_t found = 0;
      for (std::int64_t i = 0; i < length && found < count; ++i) {
        // Copying a short row anyway is cheaper than a branch that cannot be predicted.
        if ((size > 8 || i >= rows) && mask[i] == 0) continue;
        if (i >= rows) reject_index(i, rows);
        std::memcpy(to + found * size, from + i * size, size);
        found += mask[i] != 0 ? 1 : 0;
      }
      if (found < count && rows == 0) reject_index(0, rows);
      for (; found < count; ++found) std::memcpy(to + found * size, from, size);
    };
    split(workspace.threads(), {0, params.tables}, (count * params.row_bytes + length) * kByteWork,
          [&](Range some, int /*thread*/) {
            for (std::int64_t table = some.begin; table < some.end; ++table) {
              with_size(params.row_bytes, [&](auto size) { copy(table, size); });
            }
          });
  }

 private:
  std::int64_t element_bytes_;
  std::size_t axis_;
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
    const Indices positions{io.inputs[0], narrow_, rows_};
    positions.check(params.indices);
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

/// Combines rows of `width` elements, in order, into those that the indices name.
using Combiner = void (*)(Indices indices, std::int64_t count, std::int64_t width,
                          const void* updates, void* output);

template <class T, T (*kCombine)(T, T)>
void combine_rows(Indices indices, std::int64_t count, std::int64_t width, const void* updates,
                  void* output) {
  const T* terms = static_cast<const T*>(updates);
  for (std::int64_t i = 0; i < count; ++i) {
    T* row = static_cast<T*>(output) + indices[i] * width;
    for (std::int64_t j = 0; j < width; ++j) row[j] = kCombine(row[j], *terms++);
  }
}

template <class T>
Combiner combiner_for(std::string_view name) {
  if (name == "add") return combine_rows<T, plus<T>>;
  if (name == "min") return combine_rows<T, smaller<T>>;
  if (name == "max") return combine_rows<T, larger<T>>;
  return combine_rows<T, times<T>>;
}

/// Without a combiner it replaces rows, of any type.
class ScatterKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t width = 0;
    std::int64_t indices = 0;
  };

  ScatterKernel(std::int64_t element_bytes, Combiner combiner)
      : element_bytes_(element_bytes), combiner_(combiner) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params = {shapes.inputs[0][0], volume(shapes.inputs[0].subspan(1)), shapes.inputs[1][0]};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    const Indices indices{io.inputs[1], false, params.rows};
    const std::int64_t bytes = params.width * element_bytes_;
    auto* output = io.output<std::byte>();
    const auto* input = io.input<std::byte>(0);
    const auto* updates = io.input<std::byte>(2);
    if (input != output) std::copy_n(input, params.rows * bytes, output);
    if (combiner_ != nullptr)
      return combiner_(indices, params.indices, params.width, updates, output);
    with_size(bytes, [=, count = params.indices](auto size) {
      for (std::int64_t i = 0; i < count; ++i) {
        std::copy_n(updates + i * size, size, output + indices[i] * size);
      }
    });
  }

 private:
  std::int64_t element_bytes_;
  Combiner combiner_;
};

/// For bool.
class NonzeroKernel {
 public:
  struct Params {
    std::vector<std::int64_t> shape;
    std::int64_t count = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params = {{shapes.inputs[0].begin(), shapes.inputs[0].end()}, shapes.outputs[0][1]};
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    const std::int64_t count = params.count;
    const std::int64_t elements = volume(params.shape);
    const auto* mask = io.input<std::uint8_t>(0);
    auto* first = io.output<std::int64_t>();
    std::int64_t found = 0;
    for (std::int64_t i = 0; i < elements && found < count; ++i) {
      first[found] = i;
      found += mask[i] != 0 ? 1 : 0;
    }
    std::fill(first + found, first + count, 0);
    for (std::size_t axis = params.shape.size() - 1; axis > 0; --axis) {
      const std::int64_t size = std::max<std::int64_t>(params.shape[axis], 1);
      std::int64_t* row = first + static_cast<std::int64_t>(axis) * count;
      for (std::int64_t i = 0; i < count; ++i) {
        row[i] = first[i] % size;
        first[i] /= size;
      }
    }
  }
};

bool has_narrow_indices(const ir::Graph& graph, const ir::Node& node) {
  return graph.type(node.inputs[1]).dtype == ir::DType::i32;
}

}  // namespace

void add_gather(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const auto axis = static_cast<int>(node.attrs.integer("axis"));
  compilation.lowering.add(
      spec_of(graph, node, graph.is_constant(node.inputs[1]) ? axis : 0),
      GatherKernel(element_bytes(graph, node), axis, has_narrow_indices(graph, node)));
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
  Combiner combiner = nullptr;
  if (combine != "replace") {
    switch (graph.type(node.output).dtype) {
      case ir::DType::f32: combiner = combiner_for<float>(combine); break;
      case ir::DType::i64: combiner = combiner_for<std::int64_t>(combine); break;
      default: return compilation.lowering.add_reference(node);
    }
  }
  sdk::StepSpec spec = spec_of(graph, node);
  spec.in_place = 0;
  compilation.lowering.add(std::move(spec), ScatterKernel(element_bytes(graph, node), combiner));
}

void add_gather_elements(Compilation& compilation, const ir::Node& node, ir::ValueId indices) {
  const ir::Graph& graph = compilation.graph();
  sdk::StepSpec spec = spec_of(graph, node);
  spec.inputs[1] = indices;
  compilation.lowering.add(
      std::move(spec), GatherElementsKernel(element_bytes(graph, node), node.attrs.integer("axis"),
                                            has_narrow_indices(graph, node)));
}

void add_nonzero(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  if (graph.type(node.inputs[0]).dtype != ir::DType::boolean)
    return compilation.lowering.add_reference(node);
  compilation.lowering.add(spec_of(graph, node), NonzeroKernel());
}

void add_compress(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  compilation.lowering.add(spec_of(graph, node),
                           CompressKernel(element_bytes(graph, node), node.attrs.integer("axis")));
}

}  // namespace plait::cpu
