#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "plugins/sdk/params.h"
#include "plugins/sdk/workspace.h"

namespace plait::sdk {

using Extents = std::span<const std::int64_t>;

/// The sizes of a step's operands for one request, or for the rows of a woven group.
struct Shapes {
  std::span<const Extents> inputs;
  std::span<const Extents> outputs;
  /// The values of `StepSpec::scalars`.
  std::span<const std::int64_t> scalars;
};

/// Where the operands are: dense, row-major, and aligned only for their element type.
struct Bindings {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;

  template <class T>
  const T* input(std::size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output(std::size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// A kernel is immutable, and shared by all streams. What depends on a request's shapes goes in its
/// `Params`, of which every request gets its own copy: `update` fills it in and `run` reads it.
/// Neither is called when all outputs are empty. Either may throw `ir::Fault`.
template <class K>
concept Kernel = requires(const K& kernel, typename K::Params& params, const Shapes& shapes,
                          const Bindings& io, Workspace& workspace) {
  kernel.update(params, shapes);
  kernel.run(std::as_const(params), io, workspace);
};

/// A kernel of any type, with the prototype of its parameters.
class AnyKernel {
 public:
  template <Kernel K>
  explicit AnyKernel(K kernel, typename K::Params prototype = {}) {
    static_assert(IsPlainValue<typename K::Params>::value,
                  "a kernel's Params must be a plain value: no pointer, reference, span or "
                  "shared_ptr at any depth, since a copy would share what it points to");
    using Held = std::pair<K, typename K::Params>;
    held_ = std::make_shared<const Held>(std::move(kernel), std::move(prototype));
    launch_ = [](const void* held, const Shapes& shapes, const Bindings& io, Workspace& workspace) {
      const Held& shared = *static_cast<const Held*>(held);
      typename K::Params params = shared.second;
      shared.first.update(params, shapes);
      shared.first.run(params, io, workspace);
    };
  }

  /// Clones the parameters, updates them and runs.
  void launch(const Shapes& shapes, const Bindings& io, Workspace& workspace) const {
    launch_(held_.get(), shapes, io, workspace);
  }

 private:
  std::shared_ptr<const void> held_;
  void (*launch_)(const void*, const Shapes&, const Bindings&, Workspace&);
};

}  // namespace plait::sdk
