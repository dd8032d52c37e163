#pragma once

#include <memory>
#include <utility>

#include "plugins/sdk/executor/workspace.h"
#include "plugins/sdk/include/plait/sdk/launch.h"

namespace plait::sdk {

template <class K>
concept Kernel = KernelFor<K, Workspace>;

/// A kernel of any type, with the prototype of its parameters.
class AnyKernel {
 public:
  template <Kernel K>
  explicit AnyKernel(K kernel, typename K::Params prototype = {}) {
    using Held = detail::Launcher<K>;
    held_ = std::make_shared<const Held>(Held{std::move(kernel), std::move(prototype)});
    launch_ = [](const void* held, const Shapes& shapes, const Bindings& io, Workspace& workspace) {
      static_cast<const Held*>(held)->launch(shapes, io, workspace);
    };
  }

  /// For one that makes the parameters of each launch in a `launch` of its own.
  template <class K>
  static AnyKernel launching(K kernel) {
    return {std::make_shared<const K>(std::move(kernel)),
            [](const void* held, const Shapes& shapes, const Bindings& io, Workspace& workspace) {
              static_cast<const K*>(held)->launch(shapes, io, workspace);
            }};
  }

  /// Clones the parameters, updates them and runs.
  void launch(const Shapes& shapes, const Bindings& io, Workspace& workspace) const {
    launch_(held_.get(), shapes, io, workspace);
  }

 private:
  using Launch = void (*)(const void*, const Shapes&, const Bindings&, Workspace&);

  AnyKernel(std::shared_ptr<const void> held, Launch launch)
      : held_(std::move(held)), launch_(launch) {}

  std::shared_ptr<const void> held_;
  Launch launch_;
};

}  // namespace plait::sdk
