#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "params.h"

namespace plait::sdk {

using Extents = std::span<const std::int64_t>;

/// The sizes of a step's operands for one request, or for the rows of a woven group.
struct Shapes {
  std::span<const Extents> inputs;
  std::span<const Extents> outputs;
  /// The values of the step's `scalars`.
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
/// Neither is called when all outputs are empty. Either may throw.
template <class K, class Workspace>
concept KernelFor = requires(const K& kernel, typename K::Params& params, const Shapes& shapes,
                             const Bindings& io, Workspace& workspace) {
  kernel.update(params, shapes);
  kernel.run(std::as_const(params), io, workspace);
};

namespace detail {

/// A kernel, with the prototype of its parameters.
template <class K>
struct Launcher {
  static_assert(IsPlainValue<typename K::Params>::value,
                "a kernel's Params must be a plain value: no pointer, reference, span or "
                "shared_ptr at any depth, since a copy would share what it points to");

  /// Clones the parameters, updates them and runs.
  template <class Workspace>
  void launch(const Shapes& shapes, const Bindings& io, Workspace& workspace) const {
    typename K::Params params = prototype;
    kernel.update(params, shapes);
    kernel.run(params, io, workspace);
  }

  K kernel;
  typename K::Params prototype;
};

}  // namespace detail
}  // namespace plait::sdk
