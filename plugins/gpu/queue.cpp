#include "plugins/gpu/queue.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "plugins/gpu/library.h"

namespace plait::gpu {
namespace {

// The device reads one piece while the host fills the next.
constexpr std::size_t kPiece = 2 << 20;
constexpr std::size_t kLeastPinned = 64 << 10;
constexpr std::size_t kMostPinned = 64 << 20;
constexpr std::size_t kLargeScratch = 256 << 20;

}  // namespace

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
  commands_->begin(members);
  faults_.assign(members, {});
  may_have_faults_ = false;
  scratch_needed_ = 0;
  ++batch_;
}

void Queue::enter(std::size_t step, std::size_t member) {
  if (step != step_ || member <= member_) {
    ++batch_;
    step_has_scratch_ = false;
  }
  step_ = step;
  member_ = member;
  member_has_launched_ = false;
}

std::byte* Queue::stage(std::size_t bytes) {
  if (pinned_used_ + bytes > pinned_.bytes) {
    const std::size_t wanted = std::clamp(2 * (pinned_used_ + bytes), kLeastPinned, kMostPinned);
    if (pinned_used_ > 0) wait();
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

void Queue::upload(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += kPiece) {
    const std::size_t piece = std::min(bytes - done, kPiece);
    std::byte* pinned = stage(piece);
    std::memcpy(pinned, from + done, piece);
    add({to + done, pinned, piece}, true);
  }
}

void Queue::download(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += kPiece) {
    const std::size_t piece = std::min(bytes - done, kPiece);
    std::byte* pinned = stage(piece);
    deliveries_.push_back({to + done, pinned, piece});
    add({pinned, from + done, piece}, false);
  }
}

void Queue::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  send_transfer();
  issue([&] { commands_->copy(to, from, bytes); });
}

void Queue::wait() {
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

void Queue::launch(const Program& program, std::span<const void* const> buffers,
                   std::span<const std::int64_t> scalars, std::int64_t groups) {
  if (groups == 0) return;
  if (groups > std::numeric_limits<std::int32_t>::max()) {
    base::fail(base::Code::out_of_memory, "the request needs ", groups,
               " work-groups in one kernel, and the limit is 2^31 - 1");
  }
  // The members of a step share nothing that is written, except for scratch memory.
  if (std::exchange(member_has_launched_, true) || step_has_scratch_) ++batch_;
  send_transfer();
  issue([&] { commands_->launch({program.built(), buffers, scalars, groups, batch_}); });
}

std::byte* Queue::scratch(std::size_t bytes) {
  step_has_scratch_ = true;
  scratch_needed_ = std::max(scratch_needed_, bytes);
  if (!scratch_.start || bytes > scratch_.bytes) {
    if (scratch_.start) wait();
    const std::size_t wanted = base::align_up(bytes + bytes / 4 + 1);
    scratch_ = {};
    scratch_ = {driver_.allocate(wanted), wanted};
  }
  return scratch_.start.get();
}

void* Queue::fault_record() {
  // Only the group's first call can find too few, so no kernel is using them.
  if (clean_records_ < faults_.size()) {
    const std::span<const std::byte> zeros = std::as_bytes(std::span(faults_));
    if (records_.bytes < zeros.size()) records_ = {driver_.allocate(zeros.size()), zeros.size()};
    upload(records_.start.get(), zeros.data(), zeros.size());
    clean_records_ = faults_.size();
  }
  may_have_faults_ = true;
  return records_.start.get() + member_ * sizeof(FaultRecord);
}

}  // namespace plait::gpu
