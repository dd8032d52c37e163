#pragma once

#include <memory>

#include "graph/onnx/import.h"
#include "plait/core.h"
#include "runtime/cache/model_cache.h"
#include "runtime/loader/plugins.h"

namespace plait::core {

class Scheduler;

/// What the copies of a `Model` share. Workers own the scheduler too, so this is what tells them to
/// end.
class CompiledModel {
 public:
  using Metadata = std::map<std::string, std::string>;

  CompiledModel(std::shared_ptr<Scheduler> scheduler, Metadata metadata, CacheReport cache)
      : scheduler_(std::move(scheduler)),
        metadata_(std::move(metadata)),
        cache_(std::move(cache)) {}
  ~CompiledModel();
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;

  static Model make_model(std::shared_ptr<Scheduler> scheduler, Metadata metadata,
                          CacheReport cache = {}) {
    return Model(std::make_shared<CompiledModel>(std::move(scheduler), std::move(metadata),
                                                 std::move(cache)));
  }

  static Scheduler& scheduler_of(const Model& model) { return *model.model_->scheduler_; }

  static const CacheReport& cache_of(const Model& model) { return model.model_->cache_; }

  const std::shared_ptr<Scheduler>& scheduler() const { return scheduler_; }
  const Metadata& metadata() const { return metadata_; }

 private:
  std::shared_ptr<Scheduler> scheduler_;
  Metadata metadata_;
  CacheReport cache_;
};

/// `Core::compile`, once the model has been found. Throws `Error`.
Model compile_source(const Source& source, const CompileOptions& options, const Plugins& plugins);

/// The same for a graph that is in the IR already, and so without the cache.
Model compile_graph(ir::Graph graph, const CompileOptions& options = {},
                    const Plugins& plugins = Plugins());

}  // namespace plait::core
