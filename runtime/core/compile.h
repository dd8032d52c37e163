#pragma once

#include <memory>

#include "graph/ir/graph.h"
#include "plait/core.h"
#include "runtime/core/plugins.h"

namespace plait::core {

class Scheduler;

/// What the copies of a `Model` share. Workers own the scheduler too, so this is what tells them to
/// end.
class CompiledModel {
 public:
  explicit CompiledModel(std::shared_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {}
  ~CompiledModel();
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;

  static Model make_model(std::shared_ptr<Scheduler> scheduler) {
    return Model(std::make_shared<CompiledModel>(std::move(scheduler)));
  }

  const std::shared_ptr<Scheduler>& scheduler() const { return scheduler_; }

 private:
  std::shared_ptr<Scheduler> scheduler_;
};

/// `Core::compile` from the importer on, for graphs that are in the IR already. Throws `Error`.
Model compile_graph(ir::Graph graph, const CompileOptions& options = {},
                    const Plugins& plugins = Plugins());

}  // namespace plait::core
