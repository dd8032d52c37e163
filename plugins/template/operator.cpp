// The ONNX operator com.example.Normalize. For x: f32 [..., N] it gives each row divided by its
// length plus `epsilon`, and the lengths, [..., 1].
#include <plait/sdk.h>

#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <vector>

namespace {

namespace sdk = plait::sdk;
using std::int64_t;

struct Normalize {
  struct Params {
    int64_t rows = 1;
    int64_t width = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    for (const int64_t size : shapes.outputs[1]) params.rows *= size;
    params.width = shapes.inputs[0].back();
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    for (int64_t row = 0; row < params.rows; ++row) {
      const float* x = io.input<float>(0) + row * params.width;
      float* y = io.output<float>(0) + row * params.width;
      float squares = 0;
      for (int64_t i = 0; i < params.width; ++i) squares += x[i] * x[i];
      const float length = io.output<float>(1)[row] = std::sqrt(squares);
      for (int64_t i = 0; i < params.width; ++i) y[i] = x[i] / (length + epsilon);
    }
  }

  float epsilon = 0;
};

std::vector<sdk::Value> infer(const sdk::Node& node) {
  const sdk::Value& x = node.input(0);
  if (x.type != sdk::DataType::f32 || x.rank() == 0) {
    throw std::invalid_argument("its input must be f32, with at least one axis");
  }
  sdk::Value lengths = x;
  lengths.shape.back() = 1;
  return {x, lengths};
}

sdk::Step lower(const sdk::Node& node) {
  return {{.row_axes = node.input(0).rank() - 1},
          Normalize{.epsilon = static_cast<float>(node.real("epsilon", 1e-12))}};
}

constexpr sdk::Operator kNormalize{
    .domain = "com.example", .type = "Normalize", .infer = infer, .lower = lower};

}  // namespace

const PlaitPlugin* plait_plugin(const PlaitHost* /*host*/) {
  return sdk::export_plugin<kNormalize>();
}
