#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/cache_folder.h"
#include "graph/passes/pass.h"
#include "plait/core.h"
#include "plugins/sdk/backend/sharing.h"
#include "runtime/loader/device.h"

namespace plait::core {

class WeightTable;

/// A subgraph, compiled by its device's plugin. Immutable.
class Partition {
 public:
  /// `threads` is how many each stream will have. What the plugin saves goes to `draft`, if given.
  /// It may find its weights in `shared`, and add them there.
  Partition(std::shared_ptr<const Device> device, ir::Graph graph, int threads, Precision precision,
            const ir::PassEnabled& pass_enabled, base::CacheFolder::Draft* draft = nullptr,
            WeightTable* shared = nullptr);

  /// From what it saved, which `owner` keeps.
  Partition(std::shared_ptr<const Device> device, int threads, std::span<const PlaitPart> parts,
            const std::shared_ptr<const void>& owner);

  const Device& device() const { return *device_; }
  const std::shared_ptr<const Device>& shared_device() const { return device_; }
  const PlaitProgram* program() const { return program_.get(); }

  /// Returns `PlaitWeighArgs::load`. Only Plait's own devices fill in `footprint`.
  double weigh(std::span<const std::int64_t> symbols, sdk::Footprint& footprint) const;

  /// All false unless it is on one of Plait's own devices.
  const sdk::Traits& traits() const { return traits_; }

  /// The steps, with no cost filled in.
  const std::vector<StepProfile>& steps() const { return steps_; }
  const std::string& description() const { return description_; }

 private:
  void describe();

  std::shared_ptr<const Device> device_;
  std::unique_ptr<PlaitProgram, void (*)(PlaitProgram*)> program_;
  sdk::Traits traits_;
  std::vector<StepProfile> steps_;
  std::string description_;
};

}  // namespace plait::core
