// The device `example`: it runs f32 matmuls, and leaves the rest of a model to `cpu`.
#include <plait/sdk.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace {

namespace sdk = plait::sdk;
using std::int64_t;

int64_t product(sdk::Extents sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

/// One row of a matmul. Each sum is taken in the same order, wherever the row lies.
void multiply_row(const float* a, const float* b, float* out, int64_t size_k, int64_t columns) {
  std::fill_n(out, columns, 0.0F);
  for (int64_t k = 0; k < size_k; ++k) {
    for (int64_t n = 0; n < columns; ++n) out[n] += a[k] * b[k * columns + n];
  }
}

/// [..., K] times constant weights [K, N].
class Linear {
 public:
  struct Params {
    int64_t rows = 0;
  };

  // This is where a faster kernel would rearrange the weights.
  explicit Linear(const sdk::Value& weights)
      : size_k_(weights.shape[0].value()), columns_(weights.shape[1].value()) {
    const auto* elements = static_cast<const float*>(weights.data);
    weights_.assign(elements, elements + size_k_ * columns_);
  }

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = product(shapes.outputs[0]) / columns_;
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    workspace.threads().for_each(params.rows, [&](int64_t row, int /*thread*/) {
      multiply_row(io.input<float>(0) + row * size_k_, weights_.data(),
                   io.output<float>() + row * columns_, size_k_, columns_);
    });
  }

 private:
  int64_t size_k_;
  int64_t columns_;
  std::vector<float> weights_;
};

/// For each matrix of `output`, which of `operand` it uses. Their leading axes broadcast.
std::vector<int64_t> matrices_of(sdk::Extents operand, sdk::Extents output) {
  const std::size_t missing = output.size() - operand.size();
  std::vector<int64_t> matrices{0};
  for (std::size_t axis = 0; axis + 2 < output.size(); ++axis) {
    const int64_t size = axis < missing ? 1 : operand[axis - missing];
    std::vector<int64_t> next;
    for (const int64_t outer : matrices) {
      for (int64_t i = 0; i < output[axis]; ++i) next.push_back(outer * size + i % size);
    }
    matrices = std::move(next);
  }
  return matrices;
}

/// [..., M, K] times [..., K, N].
struct MatMul {
  struct Params {
    int64_t rows = 0;
    int64_t size_k = 0;
    int64_t columns = 0;
    std::vector<int64_t> left;
    std::vector<int64_t> right;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents output = shapes.outputs[0];
    params.rows = output[output.size() - 2];
    params.size_k = shapes.inputs[0].back();
    params.columns = output.back();
    params.left = matrices_of(shapes.inputs[0], output);
    params.right = matrices_of(shapes.inputs[1], output);
  }

  void run(const Params& p, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    workspace.threads().for_each(std::ssize(p.left) * p.rows, [&](int64_t row, int /*thread*/) {
      const int64_t matrix = row / p.rows;
      multiply_row(io.input<float>(0) + (p.left[matrix] * p.rows + row % p.rows) * p.size_k,
                   io.input<float>(1) + p.right[matrix] * p.size_k * p.columns,
                   io.output<float>() + row * p.columns, p.size_k, p.columns);
    });
  }
};

std::string decline(const sdk::Node& node) {
  if (node.op() != "matmul") return "it has no kernel for it";
  if (node.output().type != sdk::DataType::f32) return "it takes only f32";
  return "";
}

sdk::Step lower(const sdk::Node& node) {
  const sdk::Value& right = node.input(1);
  if (right.is_constant() && right.rank() == 2 && !node.input(0).is_constant()) {
    return {{.name = "linear", .row_axes = node.output().rank() - 1, .packed = {1}}, Linear(right)};
  }
  return {{}, MatMul()};
}

constexpr sdk::Device kDevice{.name = "example",
                              .description = "Matrix products in plain loops",
                              .decline = decline,
                              .lower = lower};

}  // namespace

const PlaitPlugin* plait_plugin(const PlaitHost* /*host*/) { return sdk::export_plugin<kDevice>(); }
