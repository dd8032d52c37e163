// What a request costs besides its arithmetic: a model of one Relu on 16 elements.

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "plait/plait.h"

namespace plait::bench {
namespace {

constexpr int kElements = 16;

// Protobuf fields whose value, or length, is below 128.
std::string field(int number, int value) {
  return {static_cast<char>(number * 8), static_cast<char>(value)};
}
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>((number * 8) + 2), static_cast<char>(bytes.size())} + bytes;
}

/// y = Relu(x), both f32 [n], with the field numbers of onnx.proto.
std::string relu_model() {
  const std::string shape = field(1, field(2, "n"));
  const std::string type = field(1, field(1, static_cast<int>(DataType::f32)) + field(2, shape));
  const auto value = [&](const std::string& name) { return field(1, name) + field(2, type); };
  const std::string node = field(1, "x") + field(2, "y") + field(4, "Relu");
  const std::string graph = field(1, node) + field(11, value("x")) + field(12, value("y"));
  const std::string opset = field(2, 18);
  return field(1, 8) + field(7, graph) + field(8, opset);
}

Model compile_relu(Hint hint) {
  const std::filesystem::path file =
      std::filesystem::temp_directory_path() / ("plait-relu-" + std::to_string(::getpid()));
  std::ofstream(file, std::ios::binary) << relu_model();
  Model model = Core().compile(file, {.device = "cpu", .hint = hint});
  std::filesystem::remove(file);
  return model;
}

Tensors inputs() { return {{"x", Tensor(DataType::f32, {kElements})}}; }

void infer(benchmark::State& state, Hint hint) {
  const Model model = compile_relu(hint);
  const Tensors request = inputs();
  for (auto _ : state) benchmark::DoNotOptimize(model.infer(request));
}

/// Submits as many requests as the argument says, and waits for them all.
void submit(benchmark::State& state, Hint hint) {
  const Model model = compile_relu(hint);
  const Tensors request = inputs();
  std::vector<Pending> results;
  while (state.KeepRunningBatch(state.range(0))) {
    for (int i = 0; i < state.range(0); ++i) results.push_back(model.submit(request));
    for (const Pending& result : results) benchmark::DoNotOptimize(result.get());
    results.clear();
  }
}

void reusable_request(benchmark::State& state, Hint hint) {
  Request request = compile_relu(hint).create_request();
  request.set_input("x", inputs()["x"]);
  for (auto _ : state) {
    request.start_async();
    benchmark::DoNotOptimize(request.output("y"));
  }
}

BENCHMARK_CAPTURE(infer, latency, Hint::latency)->UseRealTime();
BENCHMARK_CAPTURE(infer, throughput, Hint::throughput)->UseRealTime();
BENCHMARK_CAPTURE(submit, latency, Hint::latency)->Arg(1)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(submit, throughput, Hint::throughput)->Arg(1)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(reusable_request, latency, Hint::latency)->UseRealTime();
BENCHMARK_CAPTURE(reusable_request, throughput, Hint::throughput)->UseRealTime();

}  // namespace
}  // namespace plait::bench
