#pragma once

#include <memory>

#include "graph/onnx/import.h"
#include "plait/core.h"
#include "runtime/cache/model_cache.h"
#include "runtime/loader/plugins.h"

namespace plait::core {

class ScheduledModel;

/// What the copies of a `Model` share. Jobs may keep the scheduled model alive, so this is what
/// closes it.
class CompiledModel {
 public:
  using Metadata = std::map<std::string, std::string>;

  CompiledModel(std::shared_ptr<ScheduledModel> scheduled, Metadata metadata, CacheReport cache)
      : scheduled_(std::move(scheduled)),
        metadata_(std::move(metadata)),
        cache_(std::move(cache)) {}
  ~CompiledModel();
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;

  static Model make_model(std::shared_ptr<ScheduledModel> scheduled, Metadata metadata,
                          CacheReport cache = {}) {
    return Model(std::make_shared<CompiledModel>(std::move(scheduled), std::move(metadata),
                                                 std::move(cache)));
  }

  static ScheduledModel& scheduled(const Model& model) { return *model.model_->scheduled_; }

  static const CacheReport& cache_of(const Model& model) { return model.model_->cache_; }

  const std::shared_ptr<ScheduledModel>& scheduled() const { return scheduled_; }
  const Metadata& metadata() const { return metadata_; }

 private:
  std::shared_ptr<ScheduledModel> scheduled_;
  Metadata metadata_;
  CacheReport cache_;
};

/// `Core::compile`, once the model has been found. Throws `Error`.
Model compile_source(const Source& source, const CompileOptions& options, const Plugins& plugins);

/// The same for a graph that is in the IR already, and so without the cache.
Model compile_graph(ir::Graph graph, const CompileOptions& options = {},
                    const Plugins& plugins = Plugins());

}  // namespace plait::core
