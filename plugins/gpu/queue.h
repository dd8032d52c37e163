#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "plugins/gpu/replays.h"

namespace plait::gpu {

/// A driver's queue, with copies through pinned memory, scratch memory and fault records. Launches
/// are recorded, and go to the driver with their table when a transfer or a wait follows.
class Queue final : public Launcher {
 public:
  /// `copier` gives the kernel for small copies, from `kernels::copy_source` for one axis of bytes.
  Queue(Driver& driver, Allocations& allocations, std::function<const Program&()> copier = {});

  void begin(std::size_t members) override;
  void enter(std::size_t step, std::size_t member) override;
  void upload(std::byte* to, const std::byte* from, std::size_t bytes) override;
  void download(std::byte* to, const std::byte* from, std::size_t bytes) override;
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override;
  void wait() override;
  void finish() override;
  std::optional<sdk::StepFault> fault_of(std::size_t member) const override;
  void abandon() noexcept override;

  void launch(const Launch& launch, int phase) override;
  std::byte* scratch(std::size_t bytes) override;
  void* fault_record() override;
  std::int32_t fault_tag() const override { return static_cast<std::int32_t>(step_) + 1; }

 private:
  struct Memory {
    std::shared_ptr<std::byte> start;
    std::size_t bytes = 0;
  };

  struct Transfer {
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
    std::size_t bytes = 0;
  };

  /// A command's failure can take earlier ones with it, so it fails the whole group.
  template <class Command>
  void issue(const Command& command);
  std::byte* stage(std::size_t bytes);
  void add(const Transfer& transfer, bool upwards);
  void send_transfer();
  void send_launches();
  /// These two leave what is recorded for later.
  void send_upload(std::byte* to, std::span<const std::byte> from);
  void drain();

  Driver& driver_;
  Allocations& allocations_;
  const std::function<const Program&()> copier_;
  const sdk::GroupLimits limits_ = driver_.limits();
  std::exception_ptr failure_;

  Memory pinned_;
  std::size_t pinned_used_ = 0;
  /// Held back, since the next may continue it.
  Transfer transfer_;
  bool upwards_ = false;
  /// From pinned memory to the user's, once the device has written it.
  std::vector<Transfer> deliveries_;

  Recording recording_{allocations_};
  std::optional<Replays> replays_;
  Memory table_;

  Memory scratch_;
  std::size_t scratch_used_ = 0;
  std::size_t scratch_needed_ = 0;

  Memory records_;
  /// How many records at their start are known to be zeros.
  std::size_t clean_records_ = 0;
  std::vector<FaultRecord> faults_;
  bool may_have_faults_ = false;

  std::size_t step_ = 0;
  std::size_t member_ = 0;

  // Last, so that it has waited before the memory is freed.
  std::unique_ptr<DriverQueue> commands_;
};

}  // namespace plait::gpu
