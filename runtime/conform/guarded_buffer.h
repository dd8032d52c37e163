#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/loader/device.h"

namespace plait::conform {

/// Stands in for a request's buffer, with sentinels around it and no more alignment than the ABI
/// promises. What lies around an input reads as NaN, and an output starts as huge numbers.
class GuardedBuffer {
 public:
  enum class Role : bool { input, output };

  /// `original` is on the host. The copy is in the memory of `device`, unless that is null.
  GuardedBuffer(std::span<std::byte> original, std::size_t element_size, Role role,
                std::shared_ptr<const core::Device> device);

  PlaitBuffer get() const;

  /// Call it once the device has finished. Copies an output back, and says what was written that
  /// should not have been, as in "past the end of".
  std::optional<std::string> finish();

 private:
  std::byte sentinel() const;
  PlaitBuffer whole_image() const { return {image_.get(), 0, PLAIT_MEMORY_HOST}; }

  std::span<std::byte> original_;
  Role role_;
  std::shared_ptr<const core::Device> device_;
  std::size_t start_;
  std::size_t size_;
  std::shared_ptr<std::byte> image_;
  std::optional<core::DeviceBuffer> on_device_;
};

}  // namespace plait::conform
