#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "plait/kernels.h"
#include "plait/sdk/launch.h"
#include "plait/sdk/node.h"
#include "plait/sdk/thread_pool.h"

namespace plait::sdk {

namespace detail {

/// Runs `body`, and turns what it throws into the status of `args`.
template <class Args, class Body>
void reporting(const Args& args, const Body& body) noexcept {
  try {
    body();
  } catch (const std::bad_alloc&) {
    args.host->set_status(args.status, PLAIT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::invalid_argument& error) {
    args.host->set_status(args.status, PLAIT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    args.host->set_status(args.status, PLAIT_INTERNAL, error.what());
  } catch (...) {
    args.host->set_status(args.status, PLAIT_INTERNAL, "the plugin threw an unknown exception");
  }
}

inline std::vector<PlaitSize> raw_sizes(const std::vector<Size>& sizes) {
  std::vector<PlaitSize> raw;
  for (const Size size : sizes) raw.push_back(size.raw());
  return raw;
}

}  // namespace detail

inline namespace v1 {

/// What a stream lends to the kernel that is running. Only the thread of `run` may call it: get
/// what tasks need before starting them.
class Workspace {
 public:
  explicit Workspace(const PlaitRunArgs& args) : args_(args), threads_(args.pool) {}

  const ThreadPool& threads() const { return threads_; }

  /// Uninitialised memory for `count` elements, valid until the next call or the end of `run`.
  template <class T = std::byte>
  T* scratch(std::size_t count) {
    const bool fits = count <= std::numeric_limits<std::size_t>::max() / sizeof(T);
    void* memory = fits ? args_.scratch(args_.context, count * sizeof(T)) : nullptr;
    if (memory == nullptr) throw std::bad_alloc();
    return static_cast<T*>(memory);
  }

 private:
  const PlaitRunArgs& args_;
  ThreadPool threads_;
};

template <class K>
concept Kernel = KernelFor<K, Workspace>;

/// What the host must know about a kernel. `PlaitStep` has the rules for each field.
struct StepSpec {
  /// For `plait inspect` and profiles. Empty: the operator's.
  std::string name{};
  /// How many leading axes index independent rows, which requests can then weave.
  int row_axes = 0;
  /// The constant inputs that the kernel has copied. It gets their shapes, and null for elements.
  std::vector<std::size_t> packed{};
  /// Sizes whose values `update` gets as `Shapes::scalars`.
  std::vector<Size> scalars{};
  /// The arithmetic of one request, or 0 for the host's estimate.
  Size flops{};
};

/// A node's kernel. Its operands are the node's, in the same order.
class Step {
 public:
  /// Each launch starts from a copy of `prototype`.
  template <Kernel K>
  Step(StepSpec spec, K kernel, typename K::Params prototype = {})
      : spec_(std::move(spec)),
        kernel_(new detail::Launcher<K>{std::move(kernel), std::move(prototype)},
                [](void* held) { delete static_cast<detail::Launcher<K>*>(held); }),
        run_(run<K>) {}

  void hand_to(const PlaitNodeArgs& node) && {
    const std::vector<PlaitSize> scalars = detail::raw_sizes(spec_.scalars);
    const PlaitStep step{sizeof(PlaitStep),
                         nullptr,
                         spec_.name.c_str(),
                         {kernel_.release(), kernel_.get_deleter()},
                         run_,
                         spec_.row_axes,
                         spec_.packed.size(),
                         spec_.packed.data(),
                         scalars.size(),
                         scalars.data(),
                         spec_.flops.raw()};
    node.set_step(node.context, &step);
  }

 private:
  template <class K>
  static void run(PlaitRunArgs* args) {
    detail::reporting(*args, [args] {
      std::vector<Extents> extents;
      extents.reserve(args->input_count + args->output_count);
      for (const auto list : {std::span(args->input_shapes, args->input_count),
                              std::span(args->output_shapes, args->output_count)}) {
        for (const PlaitExtents& shape : list) extents.emplace_back(shape.sizes, shape.rank);
      }
      const Shapes shapes{std::span(extents).first(args->input_count),
                          std::span(extents).last(args->output_count),
                          {args->scalars, args->scalar_count}};
      const Bindings io{{args->inputs, args->input_count}, {args->outputs, args->output_count}};
      Workspace workspace(*args);
      static_cast<const detail::Launcher<K>*>(args->kernel)->launch(shapes, io, workspace);
    });
  }

  StepSpec spec_;
  std::unique_ptr<void, void (*)(void*)> kernel_;
  void (*run_)(PlaitRunArgs*);
};

}  // namespace v1
}  // namespace plait::sdk
