// Convolutions through cuDNN, with the plans that each queue has made so far.
#include <map>
#include <mutex>

#include "plugins/cuda/dnn_planner.h"

namespace plait::cuda {
namespace dnn {
namespace {

constexpr std::size_t kMostPlans = 256;
constexpr std::size_t kMostVerdicts = 1 << 14;

gpu::Owned<Handle> create_handle(const Context& context) {
  Handle handle = nullptr;
  api().cudnnCreate(&handle);
  return context.own(handle, api().cudnnDestroy.unchecked);
}

}  // namespace

/// Asks cuDNN what it can do, away from any queue.
struct Adviser {
  explicit Adviser(const Context& given) : context(given), handle(create_handle(given)) {}

  const Context context;
  std::mutex mutex;
  const gpu::Owned<Handle> handle;
  /// Whether a routine takes an image.
  std::map<std::pair<const Routine*, Image>, bool> verdicts;
};

namespace {

/// A queue's own, since cuDNN's handles and plans are not for several threads.
struct Plans {
  gpu::Owned<Handle> handle;
  std::map<std::pair<Image, std::int64_t>, Plan> plans;
};

class Convolution final : public Routine {
 public:
  Convolution(std::shared_ptr<Adviser> adviser, const Planner& planner, Engine engine)
      : adviser_(std::move(adviser)), planner_(planner), engine_(std::move(engine)) {}

  void enqueue(Lane& lane, const Operands& operands,
               std::span<const std::int64_t> scalars) const override {
    auto& handle = lane.workspace.handles<gpu::Owned<Handle>>(&api());
    if (!handle) {
      const gpu::Owned<Handle> made = create_handle(lane.context);
      api().cudnnSetStream(made.get(), lane.stream.get());
      handle = made;
    }
    auto& known = lane.workspace.handles<Plans>(this);
    known.handle = handle;
    if (known.plans.size() >= kMostPlans) {
      cu().cuStreamSynchronize(lane.stream.get());
      known.plans.clear();
    }
    run(lane, known, operands, scalars[0], {scalars[1], scalars[2]});
  }

  bool takes(std::span<const std::int64_t> scalars) const override {
    const std::pair key(this, Image{scalars[1], scalars[2]});
    const std::lock_guard lock(adviser_->mutex);
    auto& verdicts = adviser_->verdicts;
    if (const auto known = verdicts.find(key); known != verdicts.end()) return known->second;
    if (verdicts.size() >= kMostVerdicts) verdicts.clear();
    const Context::Current current(adviser_->context);
    return verdicts[key] =
               planner_.plan_for(adviser_->handle.get(), engine_, 1, key.second).handle != nullptr;
  }

 private:
  void run(Lane& lane, Plans& known, const Operands& operands, std::int64_t batch,
           Image image) const {
    auto plan = known.plans.find({image, batch});
    if (plan == known.plans.end()) {
      plan = known.plans
                 .emplace(std::pair(image, batch),
                          planner_.plan_for(known.handle.get(), engine_, batch, image))
                 .first;
    }
    if (plan->second.handle == nullptr) {
      if (batch == 1)
        base::fail(base::Code::internal, "cuDNN turns down the engine that it took before");
      const std::int64_t half = batch / 2;
      const auto skip = [&](void* start, const Sizes& sizes) {
        return start == nullptr ? nullptr : static_cast<std::byte*>(start) + planner_.bytes(sizes);
      };
      run(lane, known, operands, half, image);
      return run(lane, known,
                 {skip(operands.x, planner_.input(half, image)), operands.w, operands.bias,
                  skip(operands.residual, planner_.output(half, image)),
                  skip(operands.y, planner_.output(half, image))},
                 batch - half, image);
    }
    std::vector<std::int64_t> ids{x, w, y};
    std::vector<void*> addresses{operands.x, operands.w, operands.y};
    const auto add = [&](bool is_used, Id id, void* address) {
      if (!is_used) return;
      ids.push_back(id);
      addresses.push_back(address);
    };
    add(planner_.epilogue().bias, bias, operands.bias);
    add(planner_.epilogue().residual, residual, operands.residual);
    void* const workspace = lane.scratch(plan->second.workspace_bytes);
    Descriptors parts;
    api().cudnnBackendExecute(
        known.handle.get(), plan->second.handle,
        parts.make(Kind::arguments, {{Key::argument_ids, Type::i64, ids},
                                     {Key::argument_addresses, Type::pointer, addresses},
                                     {Key::argument_workspace, Type::pointer, workspace}}));
  }

  std::shared_ptr<Adviser> adviser_;
  Planner planner_;
  Engine engine_;
};

}  // namespace
}  // namespace dnn

Candidates dnn_routines(const Context& context, std::shared_ptr<dnn::Adviser>& adviser,
                        const gpu::VendorConvolution& convolution, bool tf32) {
  const Context::Current current(context);
  if (!adviser) adviser = std::make_shared<dnn::Adviser>(context);
  const std::lock_guard lock(adviser->mutex);
  const dnn::Planner planner(convolution, tf32);
  return {std::make_shared<const dnn::Convolution>(adviser, planner,
                                                   planner.choose(adviser->handle.get()))};
}

}  // namespace plait::cuda
