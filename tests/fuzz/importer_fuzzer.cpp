// Any bytes are either refused by cause, or are a graph that the passes keep valid and that
// `reference` compiles.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "base/fault.h"
#include "graph/onnx/import.h"
#include "graph/passes/passes.h"
#include "kernels/reference/evaluate.h"
#include "plait/error.h"
#include "runtime/api/compiled_model.h"
#include "runtime/process/memory_limit.h"

namespace plait {
namespace {

void compile(std::string_view bytes) {
  static const core::Plugins kPlugins;
  ir::Graph graph = onnx::import_bytes(bytes, reference::evaluate).graph;
  ir::verify(graph);
  ir::optimise(graph, [](const std::string&) { return true; }, reference::evaluate);
  core::compile_graph(std::move(graph), {.device = "reference", .threads = 1}, kPlugins);
}

void expect_cause(bool is_internal, const char* message) {
  if (!is_internal) return;
  std::fprintf(stderr, "internal error: %s\n", message);
  std::abort();
}

}  // namespace
}  // namespace plait

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)

/// A small model may ask for a large constant. Above this size it is out of memory.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=64:malloc_context_size=5";
}

/// Large weights are mapped pages, which only the budget limits.
extern "C" [[gnu::visibility("default")]] int LLVMFuzzerInitialize(int*, char***) {
  plait::core::set_memory_limit(std::size_t{256} << 20);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    plait::compile({reinterpret_cast<const char*>(data), size});
  } catch (const plait::base::Fault& fault) {
    plait::expect_cause(fault.code() == plait::base::Code::internal, fault.what());
  } catch (const plait::Error& error) {
    plait::expect_cause(error.code() == plait::ErrorCode::internal, error.what());
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
