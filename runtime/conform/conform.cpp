#include "runtime/conform/conform.h"

#include "graph/ir/text.h"
#include "plait/error.h"
#include "runtime/conform/suite.h"
#include "runtime/core/compile.h"

namespace plait::conform {

Counts run(const Options& options, std::ostream& out) {
  if (options.device == "auto") {
    throw Error(ErrorCode::invalid_argument, "name the device to check, not 'auto'");
  }
  const core::Plugins plugins;
  const Compiler compile = [&](ir::Graph graph, const CompileOptions& settings) {
    return core::compile_graph(std::move(graph), settings, plugins);
  };
  // A device that is missing is one error, not a failure of every case.
  compile(ir::parse("input %x: f32[]  output %x"), {.device = options.device});
  return run_suite(options, compile, compile, out);
}

}  // namespace plait::conform
