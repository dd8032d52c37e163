#include "plugins/gpu/replays.h"

#include <algorithm>
#include <bit>

namespace plait::gpu {
namespace {

// Making a graph costs as much as launching its kernels some five times.
constexpr std::size_t kLeastCommands = 4;
constexpr int kRunsAfterFailedCapture = 1000;
constexpr std::size_t kMostReplays = 512;

}  // namespace

void Replay::adapt(std::span<Command> commands) {
  for (const Command& command : commands.subspan(forms_.size()))
    forms_.push_back(
        {false, command.groups, command.uses_table ? std::vector<std::int64_t>() : command.rows});
  for (std::size_t i = 0; i < commands.size(); ++i) {
    Command& command = commands[i];
    Form& form = forms_[i];
    if (!form.varies && (command.rows != form.row || command.groups != form.grid)) {
      form = {.varies = true};
      graph_.reset();
    }
    if (command.groups > form.grid) {
      form.grid = std::min(command.groups + command.groups / 4, kMostGroups);
      graph_.reset();
    }
    command.uses_table = form.varies;
    command.grid = form.grid;
  }
}

void Replay::launch(Recording& recording, const std::byte* table, DriverQueue& queue) {
  if (std::exchange(table_, table) != table) graph_.reset();
  if (graph_) return graph_->replay();
  const std::span<const Launch> launches = recording.make_launches(table);
  if (runs_before_capture_ == 0) {
    graph_ = queue.capture(launches);
    if (graph_) return graph_->replay();
    runs_before_capture_ = kRunsAfterFailedCapture;
  }
  for (const Launch& launch : launches) queue.launch(launch);
  --runs_before_capture_;
}

Replay* Replays::find(std::span<const Command> commands) {
  if (commands.size() < kLeastCommands) return nullptr;
  key_.clear();
  std::uint64_t groups = 0;
  for (const Command& command : commands) {
    key_.push_back(std::bit_cast<std::int64_t>(command.program));
    for (const std::span<const std::byte> allocation : command.allocations)
      key_.push_back(std::bit_cast<std::int64_t>(allocation.data()));
    if (command.program->is_routine())
      key_.insert(key_.end(), command.rows.begin(), command.rows.end());
    groups += command.groups;
  }
  // So that small work does not get the grids of large work.
  key_.push_back(static_cast<std::int64_t>(std::bit_width(groups)));
  if (known_.size() >= kMostReplays) {
    std::erase_if(known_, [this](const auto& known) {
      return known.second.last_use + kMostReplays / 2 < clock_;
    });
  }
  Known& known = known_[key_];
  known.last_use = ++clock_;
  return &known.replay;
}

}  // namespace plait::gpu
