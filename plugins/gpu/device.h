#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "base/cache_folder.h"
#include "plugins/gpu/driver.h"
#include "plugins/gpu/queue.h"

namespace plait::gpu {

/// A driver as the SDK wants it, with the shared compiler and the caches of programs.
class Device final : public sdk::DeviceMemory {
 public:
  explicit Device(std::unique_ptr<Driver> driver);

  static sdk::Backend open(std::unique_ptr<Driver> driver);

  std::size_t capacity() const override { return driver_->capacity(); }
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override;
  void check_address(const std::byte* address, std::size_t bytes) override;
  void await_other_libraries() override { driver_->await_other_libraries(); }
  void write(std::byte* to, std::span<const std::byte> from) override;
  void read(std::span<std::byte> to, const std::byte* from) override;
  std::unique_ptr<sdk::Queue> create_queue() override;

 private:
  class Compilation;
  struct Promised;
  using Kept = std::pair<std::string, std::shared_ptr<const Program>>;

  sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& settings);
  /// Finds their programs, or builds them side by side.
  void fulfil(const std::vector<Promised*>& all);
  std::shared_ptr<const Program> load_or_build(const Source& source);
  /// Built when it is first needed.
  const Program& copier();
  template <class Copy>
  void transfer(const Copy& copy);

  const std::unique_ptr<Driver> driver_;
  Allocations allocations_{*driver_};
  const Traits traits_;
  const std::string identity_;
  const std::optional<base::CacheFolder> cache_;

  /// Held while building, so that a source is built once.
  std::mutex programs_mutex_;
  /// By their bodies, the latest first.
  std::list<Kept> programs_;

  std::mutex copier_mutex_;
  std::shared_ptr<const Program> copier_;

  std::mutex transfers_mutex_;
  std::unique_ptr<Queue> transfers_;
};

}  // namespace plait::gpu
