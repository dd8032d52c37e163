#pragma once

#include <array>
#include <limits>

#include "tests/support/onnx_writer.h"
#include "tests/support/tensors.h"

namespace plait::test {

inline Model compile_onnx(const std::string& graph, const CompileOptions& options = {}) {
  const std::string bytes = onnx::test::model(graph);
  return Core().compile_bytes(std::as_bytes(std::span(bytes)), options);
}

inline std::string ones(const std::string& name, const Shape& shape) {
  using namespace onnx::test;
  return initializer(name, shape, field(9, raw(std::vector(base::element_count(shape), 1.0F))));
}

/// Repeats a 3-D convolution, which runs on oneDNN, `count` times.
inline Model convolving_loop(const CompileOptions& options = {}) {
  using namespace onnx::test;
  const Strings shape{"1", "4", "d", "8", "8"};
  const std::string body =
      input("i", {}, 7) + input("go", {}, 9) + input("a", shape) +
      node("Conv", {"a", "w"}, {"b"}, integers_attribute("pads", {1, 1, 1, 1, 1, 1})) +
      output("go") + output("b");
  return compile_onnx(input("count", {}, 7) + input("x", shape) + ones("w", {4, 4, 3, 3, 3}) +
                          node("Loop", {"count", "", "x"}, {"y"}, graph_attribute("body", body)) +
                          output("y"),
                      options);
}

inline constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max();

inline Tensors iterations(std::int64_t count, std::int64_t depth = 8) {
  return {{"count", Tensor::copy(std::array{count}, {})},
          {"x", Tensor(DataType::f32, {1, 4, depth, 8, 8})}};
}

}  // namespace plait::test
