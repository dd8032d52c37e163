#include "plugins/gpu/recording.h"

#include <algorithm>
#include <cstring>

namespace plait::gpu {
namespace {

constexpr std::size_t kHeadWords = sizeof(TableHead) / sizeof(std::int64_t);

std::int64_t offset_in(std::span<const std::byte> allocation, const void* address) {
  return reinterpret_cast<std::intptr_t>(address) -
         reinterpret_cast<std::intptr_t>(allocation.data());
}

/// A buffer that one launch does not use may be any for another.
bool joins(const Command& command, const Launch& launch) {
  const auto reaches = [](std::span<const std::byte> allocation, const void* address) {
    return address == nullptr || allocation.data() == nullptr ||
           static_cast<std::size_t>(offset_in(allocation, address)) <= allocation.size();
  };
  return command.program == &launch.program && command.groups + launch.groups <= kMostGroups &&
         std::ranges::equal(command.allocations, launch.buffers, reaches);
}

}  // namespace

Command& Recording::command_for(const Launch& launch, int phase) {
  const bool is_kernel = !launch.program.is_routine();
  std::size_t place = count_;
  while (place > step_start_ && commands_[place - 1].phase > phase) --place;
  for (std::size_t i = place; is_kernel && i > step_start_ && commands_[i - 1].phase == phase;
       --i) {
    if (joins(commands_[i - 1], launch)) return commands_[i - 1];
  }
  if (count_ == commands_.size()) commands_.emplace_back();
  Command& added = commands_[count_];
  added.program = &launch.program;
  added.phase = phase;
  added.allocations.assign(launch.buffers.size(), {});
  added.firsts.clear();
  added.rows.clear();
  added.groups = added.grid = 0;
  const std::span moved = std::span(commands_).first(++count_).subspan(place);
  std::ranges::rotate(moved, moved.end() - 1);
  return moved.front();
}

void Recording::add(const Launch& launch, int phase) {
  Command& command = command_for(launch, phase);
  command.firsts.push_back(command.groups);
  command.groups += launch.groups;
  command.uses_table = command.firsts.size() > 1;
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const auto* address = static_cast<const std::byte*>(launch.buffers[i]);
    std::span<const std::byte>& allocation = command.allocations[i];
    if (allocation.data() == nullptr && address != nullptr)
      allocation =
          launch.program.is_routine() ? std::span(address, 0) : allocations_.around(address);
    command.rows.push_back(address != nullptr ? offset_in(allocation, address) : 0);
  }
  command.rows.insert(command.rows.end(), launch.scalars.begin(), launch.scalars.end());
}

std::span<const std::int64_t> Recording::make_table() {
  table_.resize(kHeadWords * std::ranges::count_if(commands(), &Command::uses_table));
  std::int64_t place = 0;
  for (const Command& command : commands()) {
    if (!command.uses_table) continue;
    const TableHead head{std::ssize(table_) - place, std::ssize(command.firsts), command.groups};
    std::memcpy(&table_[place], &head, sizeof(head));
    place += kHeadWords;
    table_.insert(table_.end(), command.firsts.begin(), command.firsts.end());
    table_.insert(table_.end(), command.rows.begin(), command.rows.end());
  }
  return table_;
}

std::span<const Launch> Recording::make_launches(const std::byte* table) {
  std::size_t most = 0;
  for (const Command& command : commands()) most += command.allocations.size() + 1;
  addresses_.clear();
  addresses_.reserve(most);
  launches_.clear();
  for (const Command& command : commands()) {
    const std::size_t first = addresses_.size();
    if (!command.program->is_routine()) addresses_.push_back(command.uses_table ? table : nullptr);
    if (command.uses_table) table += sizeof(TableHead);
    const auto row = std::span(command.rows).first(command.rows.size() / command.firsts.size());
    for (std::size_t i = 0; i < command.allocations.size(); ++i)
      addresses_.push_back(command.allocations[i].data() + (command.uses_table ? 0 : row[i]));
    launches_.push_back({*command.program, std::span(addresses_).subspan(first),
                         row.subspan(command.allocations.size()),
                         std::max(command.groups, command.grid)});
  }
  return launches_;
}

}  // namespace plait::gpu
