// The ONNX operator test.Fault, for the tests in tests/runtime/server. It gives back its input, f32
// [n, 1], unless an element is -1, when it never returns, or -2, when it kills its process. For -3
// it takes 0.1 s. With the attribute `stalls`, compiling it never returns. Compiling it fails while
// there is a file at $PLAIT_TEST_OBSTACLE.
#include <plait/sdk.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace {

namespace sdk = plait::sdk;

[[noreturn]] void stall() {
  std::fputs("{\"event\": \"stalled\"}\n", stderr);
  while (true) pause();
}

struct Fault {
  struct Params {
    std::int64_t rows = 0;
  };

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = shapes.inputs[0].front();
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    for (std::int64_t row = 0; row < params.rows; ++row) {
      const float x = io.output<float>(0)[row] = io.input<float>(0)[row];
      if (x == -1) stall();
      if (x == -2) std::raise(SIGKILL);
      if (x == -3) usleep(100'000);
    }
  }
};

std::vector<sdk::Value> infer(const sdk::Node& node) { return {node.input(0)}; }

sdk::Step lower(const sdk::Node& node) {
  if (node.real("stalls", 0) != 0) stall();
  const char* obstacle = secure_getenv("PLAIT_TEST_OBSTACLE");
  if (obstacle != nullptr && access(obstacle, F_OK) == 0) throw std::runtime_error("an obstacle");
  return {{.row_axes = 1}, Fault()};
}

constexpr sdk::Operator kFault{.domain = "test", .type = "Fault", .infer = infer, .lower = lower};

}  // namespace

const PlaitPlugin* plait_plugin(const PlaitHost* /*host*/) { return sdk::export_plugin<kFault>(); }
