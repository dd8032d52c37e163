#include "runtime/schedule/admission.h"

#include <algorithm>

namespace plait::core {
namespace {

using WaitsFor = Work::WaitsFor;

/// Of a budget's room, one part in this many is left for what running groups find that they need.
constexpr std::size_t kHeadroomShare = 16;
constexpr int kMostRetries = 2;

/// Whether a job that waits for more has the better right, and would be kept waiting by this one.
bool is_behind_another(const Budget& budget, std::size_t bytes, const Work& work,
                       const Neighbours& neighbours) {
  return std::ranges::any_of(neighbours.waiting, [&](const ScheduledModel* other) {
    const auto [wanted, wanted_bytes] = other->state.shortage;
    const Work& first = other->state.queue.first();
    const std::size_t beside = budget.room() - std::min(wanted_bytes, budget.room());
    return wanted == &budget && &first != &work && bytes > beside / 2 / neighbours.cores &&
           (first.priority > work.priority ||
            (first.priority == work.priority && (work.ticket == 0 || first.ticket < work.ticket)));
  });
}

bool any_is_half_done(const Neighbours& neighbours) {
  return std::ranges::any_of(neighbours.waiting, [](const ScheduledModel* model) {
    return model->state.queue.find_half_done() != nullptr;
  });
}

bool must_wait(const Budget& budget, std::size_t bytes, const Work& work,
               const Neighbours& neighbours) {
  const std::size_t room = budget.room();
  if (bytes == 0 || bytes > room) return false;
  const bool waits_for_caches = work.waits_for == WaitsFor::anything;
  if (waits_for_caches && is_behind_another(budget, bytes, work, neighbours)) return true;
  const std::size_t headroom =
      neighbours.any_stream_is_busy ? std::min(room / kHeadroomShare, (room - bytes) / 2) : 0;
  if (bytes + headroom <= budget.unused()) return false;
  reclaim_memory(neighbours.all, budget);
  if (bytes + headroom <= budget.unused()) return false;
  return neighbours.any_stream_is_busy || any_is_half_done(neighbours) ||
         (waits_for_caches && budget.used(base::Use::caches) > 0);
}

/// What the group needs beyond the arenas that the stream has kept.
Need new_need(const Stream& stream, Jobs group) {
  Need need = total_need(group);
  need.host -= std::min(need.host, stream.kept().host);
  need.device -= std::min(need.device, stream.kept().device);
  return need;
}

}  // namespace

ScheduledModel::Shortage shortage_of(const ScheduledModel& model, const Work& work,
                                     const Neighbours& neighbours) {
  if (work.waits_for == WaitsFor::nothing || work.is_half_done() || work.is_cancelled() ||
      exit_has_begun())
    return {};
  const std::array<ScheduledModel::Shortage, 2> needs{
      {{&Budget::host(), work.need.on_host()},
       {model.budget_of(model.state.idle.next().device()), work.need.device}}};
  for (const auto& need : needs) {
    if (need.budget != nullptr && must_wait(*need.budget, need.bytes, work, neighbours))
      return need;
  }
  return {};
}

void reclaim_memory(std::span<ScheduledModel* const> models, const Budget& budget) {
  for (const ScheduledModel* model : models) {
    for (Reclaimable* kept : model->state.reclaimable) kept->reclaim(budget);
    for (Stream* stream : model->state.idle.all()) {
      const Budget* own = model->budget_of(stream->device());
      if (own == &budget || &budget == &Budget::host())
        stream->release_memory(/*host_only=*/own != nullptr && own != &budget);
    }
  }
}

void announce_shortages(std::span<ScheduledModel* const> waiting) {
  for (Budget* budget = &Budget::host(); budget != nullptr; budget = budget->next()) {
    std::size_t most = 0;
    for (const ScheduledModel* model : waiting) {
      const auto [wanted, bytes] = model->state.shortage;
      if (wanted == budget) most = std::max(most, bytes);
    }
    budget->awaited.store(most, std::memory_order_relaxed);
  }
}

GroupMemory::GroupMemory(const ScheduledModel& model, const Stream& stream, Jobs group)
    : GroupMemory(model.budget_of(stream.device()), new_need(stream, group)) {}

GroupMemory::GroupMemory(Budget* device, const Need& need)
    : device_budget_(device),
      host_(&Budget::host(), std::min(need.on_host(), Budget::host().unused())),
      device_(device, device != nullptr ? std::min(need.device, device->unused()) : 0) {}

bool GroupMemory::prepare_retry(Work& work, bool was_alone) const {
  if (work.error->code() != ErrorCode::out_of_memory || work.retries == kMostRetries) return false;
  // Those of the first try would stay, and not count.
  if (!work.texts.empty()) return false;
  if (was_alone) {
    if (host_.refused() > Budget::host().room()) return false;
    if (device_budget_ != nullptr && device_.refused() > device_budget_->room()) return false;
    work.need.learnt = std::max(work.need.learnt, host_.refused());
    work.need.device = std::max(work.need.device, device_.refused());
  }
  ++work.retries;
  work.load = 1;
  work.error.reset();
  return true;
}

}  // namespace plait::core
