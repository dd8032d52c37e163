// For test_kernels.py. A pattern is a regular expression for the whole name of a conformance case.
//
// check_kernels run WORK PATTERN     checks on a `BareDevice` the runs of at most that many
//                                    operations, and prints the entry points that ran
// check_kernels print API PATTERN    prints Intel's and CUDA's preludes, what the CUDA driver makes
// of a BODY with
//                                    an ENTRY, and each source for opencl or cuda, ended by NUL
// check_kernels misbehave            runs a kernel that races and leaves its buffer
#include <regex.h>

#include <algorithm>
#include <iostream>

#include "graph/shape/dim_program.h"
#include "plugins/cuda/entries.h"
#include "runtime/api/compiled_model.h"
#include "runtime/conform/compare.h"
#include "runtime/conform/inputs.h"
#include "tests/kernels/gpu/bare_device.h"

namespace plait::gpu {
namespace {

conform::Cases cases_like(const std::string& pattern) {
  regex_t compiled;
  if (regcomp(&compiled, ("^(" + pattern + ")$").c_str(), REG_EXTENDED | REG_NOSUB) != 0) return {};
  conform::Cases cases = conform::all_cases();
  std::erase_if(cases, [&](const conform::Case& c) {
    return regexec(&compiled, c.name.c_str(), 0, nullptr, 0) != 0;
  });
  regfree(&compiled);
  return cases;
}

template <class Run>
std::optional<Tensors> unless_bad_index(const Run& run) {
  try {
    return run();
  } catch (const std::exception& error) {
    if (std::string_view(error.what()).find("index ") == std::string_view::npos) throw;
    return std::nullopt;
  }
}

std::int64_t work_of(const sdk::Lowering& lowering, std::span<const std::int64_t> symbols) {
  ir::Dim work = 0;
  for (const sdk::LoweredStep& step : lowering.steps()) work = work + step.spec.flops;
  for (const ir::Value& value : lowering.graph().values) work = work + product(value.type.shape);
  return ir::evaluate(work, symbols);
}

bool passes(BareDevice& device, const conform::Case& c, std::int64_t most_work) {
  const std::optional<sdk::Lowering> lowering = device.compile(c.text);
  if (!lowering) return true;
  const ir::Graph graph = ir::parse(c.text);
  const Model oracle =
      core::compile_graph(graph, {.device = "reference", .threads = 1, .disabled_passes = {"all"}});
  const std::vector<conform::Run> runs = conform::make_runs(c, graph, 0);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    std::vector<std::int64_t> symbols;
    for (const std::string& symbol : graph.symbols) {
      const auto& values = std::ranges::find(c.sizes, symbol, &conform::Sizes::first)->second;
      symbols.push_back(values[i % values.size()]);
    }
    if (work_of(*lowering, symbols) > most_work) continue;
    const auto expected = unless_bad_index([&] { return oracle.infer(runs[i].inputs); });
    const auto actual =
        unless_bad_index([&] { return device.run(*lowering, symbols, runs[i].inputs); });
    if (!actual && !expected) continue;
    const auto found = actual && expected ? conform::difference(*actual, *expected, c.tolerance)
                                          : "only one side found a bad index";
    if (!found) continue;
    std::cerr << c.name << " at " << runs[i].sizes << ": " << *found << '\n';
    return false;
  }
  return true;
}

int run(std::int64_t work, const std::string& pattern) {
  BareDevice device;
  int status = 0;
  for (const conform::Case& c : cases_like(pattern)) status |= passes(device, c, work) ? 0 : 1;
  for (const std::string& entry : device.launched) std::cout << entry << '\n';
  return status;
}

int print(const std::string& api, const std::string& pattern) {
  Traits traits = kGpu;
  traits.has_tensor_cores = api == "cuda";
  struct WithVendor : Recorder {
    using Recorder::Recorder;
    Routine vendor(const VendorMatMul& /*product*/) override { return {routine}; }
    std::shared_ptr<Program> routine;
  } recorder(traits);
  const conform::Cases cases = cases_like(pattern);
  for (const conform::Case& c : cases) recorder.compile(c.text);
  // These two bring kernels of their own.
  recorder.routine = std::make_shared<Program>();
  for (const conform::Case& c : cases) recorder.compile(c.text, PLAIT_PRECISION_BF16);
  std::cout << in_dialect(Dialect::intel, "") << '\0' << in_dialect(Dialect::cuda, "") << '\0';
  std::cout << cuda::with_entries({"ENTRY", kMaxGroupSize, "BODY"}) << '\0';
  for (const Source& source : recorder.sources) std::cout << source.body << '\0';
  return 0;
}

int misbehave() {
  BareDevice device;
  const std::shared_ptr<std::byte> memory = device.allocate(8);
  const void* const y = memory.get();
  const Source source{
      "bad", 2, "KERNEL(2) bad(BUFFER(table), BUFFER(y)) { OPEN(i32, y); y[0] = y[2] + ITEM; }"};
  device.launch({*device.build(source), {&y, 1}, {}, 1}, 0);
  return 0;
}

}  // namespace
}  // namespace plait::gpu

int main(int argc, char** argv) {
  namespace gpu = plait::gpu;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "misbehave") return gpu::misbehave();
  return words[0] == "print" ? gpu::print(words.at(1), words.at(2))
                             : gpu::run(std::stoll(words.at(1)), words.at(2));
}
