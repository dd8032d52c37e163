#include "runtime/conform/guarded_buffer.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace plait::conform {
namespace {

constexpr std::size_t kBefore = 256;
constexpr std::size_t kAfter = 2048;

bool is_all(std::span<const std::byte> bytes, std::byte value) {
  return bytes.empty() ||
         (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace

GuardedBuffer::GuardedBuffer(std::span<std::byte> original, std::size_t element_size, Role role,
                             std::shared_ptr<const core::Device> device)
    : original_(original),
      role_(role),
      device_(std::move(device)),
      // The host may not move the start of such a device's buffers.
      start_(device_ && device_->memory() == PLAIT_MEMORY_DEVICE ? 0 : kBefore + element_size),
      size_(start_ + original.size() + kAfter),
      image_(base::allocate(size_)) {
  std::fill_n(image_.get(), size_, sentinel());
  if (role == Role::input) std::ranges::copy(original, image_.get() + start_);
  if (device_) device_->copy(on_device_.emplace(device_, size_).get(), whole_image(), size_);
}

// They differ, or a copy that runs past both ends would leave no trace.
std::byte GuardedBuffer::sentinel() const {
  return role_ == Role::input ? std::byte{0xFF} : std::byte{0x7B};
}

PlaitBuffer GuardedBuffer::get() const {
  if (!on_device_) return {image_.get() + start_, 0, PLAIT_MEMORY_HOST};
  PlaitBuffer buffer = on_device_->get();
  buffer.offset += start_;
  return buffer;
}

std::optional<std::string> GuardedBuffer::finish() {
  if (on_device_) device_->copy(whole_image(), on_device_->get(), size_);
  const std::span image(image_.get(), size_);
  const std::span elements = image.subspan(start_, original_.size());
  if (!is_all(image.last(kAfter), sentinel())) return "past the end of";
  if (!is_all(image.first(start_), sentinel())) return "before the start of";
  if (role_ == Role::output) {
    std::ranges::copy(elements, original_.begin());
  } else if (!std::ranges::equal(elements, original_)) {
    return "to";
  }
  return std::nullopt;
}

}  // namespace plait::conform
