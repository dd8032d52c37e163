// Convolutions through cuDNN, with the plans that each queue has made so far.
#include <map>

#include "plugins/cuda/dnn_planner.h"

namespace plait::cuda {
namespace dnn {
namespace {

constexpr std::size_t kMostPlans = 256;

/// A queue's own, since cuDNN's handles and plans are not for several threads.
struct Session {
  gpu::Owned<Handle> handle;
  std::shared_ptr<std::byte> workspace;
};

struct Plans {
  /// Keeps the handle for as long as the plans.
  gpu::Owned<Handle> handle;
  std::map<Image, Engine> engines;
  std::map<std::pair<Image, std::int64_t>, Plan> plans;
};

class Convolution final : public Routine {
 public:
  explicit Convolution(const Planner& planner) : planner_(planner) {}

  void enqueue(Lane& lane, const Operands& operands,
               std::span<const std::int64_t> scalars) const override {
    auto& session = lane.workspace.handles<Session>(nullptr);
    if (!session.workspace) {
      Handle handle = nullptr;
      api().cudnnCreate(&handle);
      session.handle = lane.context.own(handle, api().cudnnDestroy.unchecked);
      api().cudnnSetStream(handle, lane.stream.get());
      session.workspace = lane.context.allocate(kWorkspaceBytes);
    }
    auto& plans = lane.workspace.handles<Plans>(this);
    plans.handle = session.handle;
    if (plans.plans.size() >= kMostPlans) {
      cu().cuStreamSynchronize(lane.stream.get());
      plans.plans.clear();
      plans.engines.clear();
    }
    run(session, plans, operands, scalars[0], {scalars[1], scalars[2]});
  }

 private:
  void run(const Session& session, Plans& known, const Operands& operands, std::int64_t batch,
           Image image) const {
    if (!known.engines.contains(image))
      known.engines[image] = planner_.choose(session.handle.get(), image);
    auto plan = known.plans.find({image, batch});
    if (plan == known.plans.end()) {
      plan =
          known.plans
              .emplace(std::pair(image, batch),
                       planner_.plan_for(session.handle.get(), known.engines[image], batch, image))
              .first;
    }
    if (plan->second.handle == nullptr) {
      if (batch == 1)
        base::fail(base::Code::internal, "cuDNN turns down the engine that it took before");
      const std::int64_t half = batch / 2;
      const auto skip = [&](void* start, const Sizes& sizes) {
        return start == nullptr ? nullptr : static_cast<std::byte*>(start) + planner_.bytes(sizes);
      };
      run(session, known, operands, half, image);
      return run(session, known,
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
    Descriptors parts;
    api().cudnnBackendExecute(
        session.handle.get(), plan->second.handle,
        parts.make(Kind::arguments,
                   {{Key::argument_ids, Type::i64, ids},
                    {Key::argument_addresses, Type::pointer, addresses},
                    {Key::argument_workspace, Type::pointer, session.workspace.get()}}));
  }

  Planner planner_;
};

}  // namespace

}  // namespace dnn

std::shared_ptr<const Routine> dnn_routine(const gpu::VendorConvolution& convolution, bool tf32) {
  dnn::api();
  return std::make_shared<const dnn::Convolution>(dnn::Planner(convolution, tf32));
}

}  // namespace plait::cuda
