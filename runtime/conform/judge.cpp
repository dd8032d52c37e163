#include "runtime/conform/judge.h"

#include <sstream>

#include "graph/ir/text.h"
#include "runtime/api/compiled_model.h"
#include "runtime/schedule/scheduled_model.h"

namespace plait::conform {
namespace {

std::shared_ptr<const core::Device> open(const core::Plugins& plugins, const std::string& device) {
  return core::translating([&] {
    plugins.open(core::kReferenceDevice);
    return plugins.open(device);
  });
}

Verdict placement_of(const Model& model, const core::Device& device) {
  const core::Program& program =
      core::CompiledModel::scheduled(model).variants()[0].first().program;
  Verdict verdict;
  for (const core::Program::Stage& stage : program.stages) {
    if (!stage.partition) continue;
    if (&stage.partition->device() == &device) {
      verdict.taken = true;
    } else {
      verdict.kind = Verdict::declined;
    }
  }
  std::istringstream lines(program.description);
  for (std::string line; verdict.why.empty() && std::getline(lines >> std::ws, line);) {
    if (line.find(" runs on ") != std::string::npos) verdict.why = line;
  }
  return verdict;
}

}  // namespace

Judge::Judge(const std::string& device, Announce announce)
    : announce_(std::move(announce)), watch_(open(plugins_, device)) {}

Model Judge::compile(const Case& c) const {
  const core::LoadScope loading;
  // Three threads split work unevenly, on any machine.
  const core::Schedule schedule{.devices = {watch_.proxy()},
                                .streams = c.concurrent ? 3 : 2,
                                .threads_per_stream = c.concurrent ? 1 : 3,
                                .threads = 3,
                                .least_cores = 3,
                                .queue_limit = 64};
  core::Compiler compiler(plugins_, {.device = watch_.real->name(), .hint = Hint::throughput},
                          schedule.threads_per_stream);
  compiler.keep_quiet();
  return core::CompiledModel::make_model(
      std::make_shared<core::ScheduledModel>(compiler, onnx::Import{.graph = ir::parse(c.text)},
                                             nullptr, schedule),
      {});
}

Verdict Judge::judge(const Case& c, std::uint64_t seed, bool thorough) {
  std::string step;
  const Announce announce = [&](const std::string& next) { announce_(step = next); };
  try {
    announce("on compiling");
    const Model model = compile(c);
    const Verdict verdict = placement_of(model, *watch_.proxy());
    if (verdict.taken) {
      const ir::Graph graph = ir::parse(c.text);
      const Model oracle = core::compile_graph(
          graph, {.device = core::kReferenceDevice, .threads = 1, .disabled_passes = {"all"}},
          plugins_);
      Trial trial(c, model, watch_, announce);
      trial.run_alone(make_runs(c, graph, seed), oracle);
      trial.run_woven();
      if (thorough) {
        trial.run_in_device_memory();
        trial.run_at_once();
        trial.cancel();
        trial.tear_down([&] { return compile(c); });
      }
    }
    announce("on releasing the model");
    return verdict;
  } catch (const std::exception& error) {
    return {Verdict::wrong, true, step + ": " + error.what()};
  }
}

}  // namespace plait::conform
