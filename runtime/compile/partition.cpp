#include "runtime/compile/partition.h"

#include <optional>

#include "plugins/sdk/backend/graph_view.h"
#include "runtime/compile/weight_table.h"
#include "runtime/process/status.h"

namespace plait::core {
namespace {

static_assert(static_cast<int>(Precision::tf32) == PLAIT_PRECISION_TF32 &&
              static_cast<int>(Precision::f16) == PLAIT_PRECISION_F16 &&
              static_cast<int>(Precision::bf16) == PLAIT_PRECISION_BF16);

struct Compilation {
  ir::Graph& graph;
  const ir::PassEnabled& pass_enabled;
  base::CacheFolder::Draft* draft;
};

PlaitHold take_constant(void* context, std::size_t value) noexcept {
  return sdk::hold_on(std::move(static_cast<Compilation*>(context)->graph.values[value].data));
}

void save(void* context, const void* data, std::size_t bytes) noexcept {
  static_cast<Compilation*>(context)->draft->add(data, bytes);
}

std::int32_t is_pass_enabled(void* context, const char* name) noexcept {
  return static_cast<Compilation*>(context)->pass_enabled(name) ? 1 : 0;
}

}  // namespace

Partition::Partition(std::shared_ptr<const Device> device, ir::Graph graph, int threads,
                     Precision precision, const ir::PassEnabled& pass_enabled,
                     base::CacheFolder::Draft* draft, WeightTable* shared)
    : device_(std::move(device)), program_(nullptr, device_->plugin().release_program) {
  const sdk::GraphView view(graph);
  Compilation compilation{graph, pass_enabled, draft};
  const bool saves = draft != nullptr && device_->plugin().restore != nullptr;
  std::optional<WeightTable::Offer> offer;
  if (shared != nullptr) offer.emplace(*shared, *device_);
  program_.reset(call(device_->plugin().compile, {.next = offer ? offer->extension() : nullptr,
                                                  .device = device_->handle(),
                                                  .graph = view.get(),
                                                  .threads = threads,
                                                  .precision = static_cast<std::int32_t>(precision),
                                                  .context = &compilation,
                                                  .take_constant = take_constant,
                                                  .pass_enabled = is_pass_enabled,
                                                  .save = saves ? save : nullptr})
                     .program);
  if (device_->plugin().describe != nullptr) describe();
}

Partition::Partition(std::shared_ptr<const Device> device, int threads,
                     std::span<const PlaitPart> parts, const std::shared_ptr<const void>& owner)
    : device_(std::move(device)), program_(nullptr, device_->plugin().release_program) {
  program_.reset(call(device_->plugin().restore, {.device = device_->handle(),
                                                  .threads = threads,
                                                  .part_count = parts.size(),
                                                  .parts = parts.data(),
                                                  .hold = sdk::hold_on(owner)})
                     .program);
  if (device_->plugin().describe != nullptr) describe();
}

void Partition::describe() {
  const auto add_step = [](void* context, const char* node, const char* kernel) noexcept {
    auto& self = *static_cast<Partition*>(context);
    self.steps_.push_back({node, self.device_->name(), kernel});
  };
  const auto add_text = [](void* context, const char* text) noexcept {
    static_cast<Partition*>(context)->description_ += text;
  };
  const sdk::Description description{.traits = &traits_};
  call(device_->plugin().describe, {.next = &description.header,
                                    .program = program(),
                                    .context = this,
                                    .add_step = add_step,
                                    .add_text = add_text});
}

double Partition::weigh(std::span<const std::int64_t> symbols, sdk::Footprint& footprint) const {
  if (device_->plugin().weigh == nullptr) return 0;
  const sdk::Weighing weighing{.footprint = &footprint};
  return call(device_->plugin().weigh,
              {.next = &weighing.header, .program = program(), .symbols = symbols.data()})
      .load;
}

}  // namespace plait::core
