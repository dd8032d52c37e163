#include "plugins/gpu/queue.h"

#include <algorithm>
#include <cstring>

#include "kernels/gpu/movement.h"
#include "plugins/gpu/library.h"

namespace plait::gpu {
namespace {

// The device reads one piece while the host fills the next.
constexpr std::size_t kPiece = 2 << 20;
constexpr std::size_t kLeastPinned = 64 << 10;
constexpr std::size_t kMostPinned = 64 << 20;
constexpr std::size_t kLargeScratch = 256 << 20;
constexpr std::size_t kLeastTable = 4 << 10;
constexpr std::size_t kLeastRecords = 256;
// A longer recording goes in parts, so that the device does not wait for it.
constexpr std::size_t kMostCommands = 16;
constexpr std::size_t kMostCommandsInGraph = 1024;
// Up to this size, a copy costs less than the call that queues it.
constexpr std::size_t kSmallCopy = 1 << 20;

}  // namespace

Queue::Queue(Driver& driver, Allocations& allocations, std::function<const Program&()> copier)
    : driver_(driver),
      allocations_(allocations),
      copier_(std::move(copier)),
      commands_(driver.create_queue()) {
  if (limits_.replays) replays_.emplace();
}

template <class Command>
void Queue::issue(const Command& command) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    command();
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

void Queue::begin(std::size_t members) {
  refuse_after_fork();
  faults_.assign(members, {});
  may_have_faults_ = false;
  scratch_needed_ = 0;
}

void Queue::enter(std::size_t step, std::size_t member) {
  if (step != step_ || member <= member_) {
    if (recording_.commands().size() >= (replays_ ? kMostCommandsInGraph : kMostCommands))
      send_launches();
    recording_.begin_step();
    scratch_used_ = 0;
  }
  step_ = step;
  member_ = member;
}

std::byte* Queue::stage(std::size_t bytes) {
  if (pinned_used_ + bytes > pinned_.bytes) {
    const std::size_t wanted = std::clamp(2 * (pinned_used_ + bytes), kLeastPinned, kMostPinned);
    if (pinned_used_ > 0) drain();
    if (wanted > pinned_.bytes) {
      pinned_ = {};
      pinned_ = {driver_.allocate_pinned(wanted), wanted};
    }
  }
  return pinned_.start.get() + std::exchange(pinned_used_, pinned_used_ + bytes);
}

void Queue::add(const Transfer& transfer, bool upwards) {
  if (transfer_.bytes > 0 && upwards == upwards_ && transfer_.to + transfer_.bytes == transfer.to &&
      transfer_.from + transfer_.bytes == transfer.from) {
    transfer_.bytes += transfer.bytes;
  } else {
    send_transfer();
    transfer_ = transfer;
    upwards_ = upwards;
  }
  if (transfer_.bytes >= kPiece) send_transfer();
}

void Queue::send_transfer() {
  const Transfer sent = std::exchange(transfer_, {});
  if (sent.bytes == 0) return;
  issue([&] {
    upwards_ ? commands_->upload(sent.to, sent.from, sent.bytes)
             : commands_->download(sent.to, sent.from, sent.bytes);
  });
}

void Queue::send_launches() {
  if (recording_.commands().empty()) return;
  issue([&] {
    Replay* replay = replays_ ? replays_->find(recording_.commands()) : nullptr;
    if (replay != nullptr) replay->adapt(recording_.commands());
    const std::span<const std::byte> table = std::as_bytes(recording_.make_table());
    if (table.size() > table_.bytes) {
      if (table_.start) drain();
      const std::size_t wanted = std::max(2 * table.size(), kLeastTable);
      table_ = {};
      table_ = {allocations_.allocate(wanted), wanted};
    }
    send_upload(table_.start.get(), table);
    send_transfer();
    if (replay != nullptr) return replay->launch(recording_, table_.start.get(), *commands_);
    for (const Launch& launch : recording_.make_launches(table_.start.get()))
      commands_->launch(launch);
  });
  recording_.clear();
}

void Queue::send_upload(std::byte* to, std::span<const std::byte> from) {
  for (std::size_t done = 0; done < from.size(); done += kPiece) {
    const std::size_t piece = std::min(from.size() - done, kPiece);
    std::byte* pinned = stage(piece);
    std::memcpy(pinned, &from[done], piece);
    add({to + done, pinned, piece}, true);
  }
}

void Queue::upload(std::byte* to, const std::byte* from, std::size_t bytes) {
  send_launches();
  send_upload(to, {from, bytes});
}

void Queue::download(std::byte* to, const std::byte* from, std::size_t bytes) {
  send_launches();
  for (std::size_t done = 0; done < bytes; done += kPiece) {
    const std::size_t piece = std::min(bytes - done, kPiece);
    std::byte* pinned = stage(piece);
    deliveries_.push_back({to + done, pinned, piece});
    add({pinned, from + done, piece}, false);
  }
}

void Queue::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (copier_ && bytes <= kSmallCopy) {
    const kernels::Grid grid =
        kernels::copy_grid(ir::DType::u8, 1, {{static_cast<std::int64_t>(bytes)}, {{1}, {1}}});
    return launch({copier_(), std::array<const void*, 2>{from, to}, grid.scalars, grid.groups}, 0);
  }
  send_launches();
  send_transfer();
  issue([&] { commands_->copy(to, from, bytes); });
}

void Queue::wait() {
  send_launches();
  drain();
}

void Queue::drain() {
  send_transfer();
  issue([&] { commands_->wait(); });
  for (const auto& [to, from, bytes] : deliveries_) std::memcpy(to, from, bytes);
  deliveries_.clear();
  pinned_used_ = 0;
}

void Queue::finish() {
  if (may_have_faults_) {
    const std::span<std::byte> host = std::as_writable_bytes(std::span(faults_));
    download(host.data(), records_.start.get(), host.size());
  }
  wait();
  if (std::ranges::any_of(faults_, &FaultRecord::tag)) clean_records_ = 0;
  if (scratch_.bytes > kLargeScratch && scratch_needed_ < scratch_.bytes / 8) scratch_ = {};
}

std::optional<sdk::StepFault> Queue::fault_of(std::size_t member) const {
  const auto [tag, unused, index, size] = faults_[member];
  if (tag == 0) return std::nullopt;
  const std::string valid =
      size == 0 ? "the axis is empty" : base::str("the valid range is ", -size, " to ", size - 1);
  return sdk::StepFault{
      static_cast<std::size_t>(tag - 1),
      {base::Code::invalid_argument, base::str("index ", index, " is out of range: ", valid)}};
}

void Queue::abandon() noexcept {
  transfer_ = {};
  recording_.clear();
  deliveries_.clear();
  clean_records_ = 0;
  failure_ = nullptr;
  try {
    refuse_after_fork();
    wait();
  } catch (...) {
    // The group has its error already, and a device that cannot be waited for runs nothing more.
    failure_ = nullptr;
  }
}

void Queue::launch(const Launch& launch, int phase) {
  if (launch.groups == 0) return;
  if (launch.groups > kMostGroups) {
    base::fail(base::Code::out_of_memory, "the request needs ", launch.groups,
               " work-groups in one kernel, and the limit is 2^31 - 1");
  }
  send_transfer();
  issue([&] {
    recording_.add({launch.program.built(), launch.buffers, launch.scalars, launch.groups}, phase);
  });
}

std::byte* Queue::scratch(std::size_t bytes) {
  if (limits_.has_exact_buffers) {
    wait();
    scratch_ = {allocations_.allocate(bytes), bytes};
    return scratch_.start.get();
  }
  bytes = base::align_up(bytes);
  scratch_needed_ = std::max(scratch_needed_, scratch_used_ + bytes);
  if (!scratch_.start || scratch_used_ + bytes > scratch_.bytes) {
    if (scratch_.start) wait();
    // Large requests take turns instead.
    const std::size_t wanted =
        std::max(bytes + bytes / 4 + 1, std::min(2 * scratch_needed_, kLargeScratch));
    scratch_used_ = 0;
    if (wanted > scratch_.bytes) {
      scratch_ = {};
      scratch_ = {allocations_.allocate(wanted), wanted};
    }
  }
  return scratch_.start.get() + std::exchange(scratch_used_, scratch_used_ + bytes);
}

void* Queue::fault_record() {
  // Only the group's first call can find too few, so no kernel is using them.
  if (clean_records_ < faults_.size()) {
    const std::vector<FaultRecord> clean(std::max(faults_.size(), kLeastRecords));
    const std::span<const std::byte> zeros = std::as_bytes(std::span(clean));
    if (records_.bytes < zeros.size())
      records_ = {allocations_.allocate(zeros.size()), zeros.size()};
    send_upload(records_.start.get(), zeros);
    clean_records_ = clean.size();
  }
  may_have_faults_ = true;
  return records_.start.get() + member_ * sizeof(FaultRecord);
}

}  // namespace plait::gpu
