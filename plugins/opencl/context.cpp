#include "plugins/opencl/context.h"

#include <algorithm>
#include <bit>

namespace plait::opencl {
namespace {

constexpr int kOffsetBits = 40;
constexpr std::size_t kLargestOffset = (std::size_t{1} << kOffsetBits) - 1;

}  // namespace

Context::Context(cl_device_id device)
    : device_(device),
      most_bytes_(
          std::min(device_info<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), kLargestOffset)) {
  const auto platform = device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const cl_context_properties properties[]{CL_CONTEXT_PLATFORM,
                                           std::bit_cast<cl_context_properties>(platform), 0};
  handle_ = gpu::own(create(cl().clCreateContext, properties, 1, &device, nullptr, nullptr),
                     cl().clReleaseContext.unchecked);
  queue_ = create_queue();
}

gpu::Owned<cl_command_queue> Context::create_queue() const {
  return gpu::own(create(cl().clCreateCommandQueue, handle(), device_, 0),
                  [](cl_command_queue queue) {
                    cl().clFinish.unchecked(queue);
                    cl().clReleaseCommandQueue.unchecked(queue);
                  });
}

gpu::Owned<cl_mem> Context::create_buffer(cl_mem_flags flags, std::size_t bytes) const {
  if (bytes > most_bytes_) {
    base::fail(base::Code::out_of_memory, "out of device memory: its largest buffer has ",
               most_bytes_, " bytes");
  }
  return gpu::own(create(cl().clCreateBuffer, handle(), CL_MEM_READ_WRITE | flags, bytes, nullptr),
                  cl().clReleaseMemObject.unchecked);
}

std::shared_ptr<std::byte> Context::allocate(std::size_t bytes) {
  gpu::Owned<cl_mem> buffer = create_buffer(0, bytes);
  std::unique_lock lock(mutex_);
  if (free_.empty()) {
    buffers_.emplace_back();
    // So that freeing needs no memory.
    free_.reserve(buffers_.capacity());
    free_.push_back(buffers_.size() - 1);
  }
  const std::size_t number = free_.back();
  free_.pop_back();
  buffers_[number] = std::move(buffer);
  lock.unlock();
  return gpu::own(std::bit_cast<std::byte*>(number << kOffsetBits),
                  [self = shared_from_this(), number](std::byte*) {
                    gpu::Owned<cl_mem> freed;
                    const std::lock_guard held(self->mutex_);
                    std::swap(freed, self->buffers_[number]);
                    self->free_.push_back(number);
                  });
}

std::shared_ptr<std::byte> Context::allocate_pinned(std::size_t bytes) {
  // Drivers pin such a buffer, and copy straight from the address that maps it.
  const gpu::Owned<cl_mem> buffer = create_buffer(CL_MEM_ALLOC_HOST_PTR, bytes);
  void* mapped = create(cl().clEnqueueMapBuffer, queue_.get(), buffer.get(), CL_TRUE,
                        CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr);
  return gpu::own(static_cast<std::byte*>(mapped), [queue = queue_, buffer](std::byte* address) {
    cl().clEnqueueUnmapMemObject.unchecked(queue.get(), buffer.get(), address, 0, nullptr, nullptr);
    cl().clFinish.unchecked(queue.get());
  });
}

Context::Place Context::find(const void* address) {
  const auto bits = std::bit_cast<std::size_t>(address);
  const std::size_t number = bits >> kOffsetBits;
  const std::lock_guard lock(mutex_);
  if (number >= buffers_.size()) return {};
  return {buffers_[number].get(), bits & kLargestOffset};
}

}  // namespace plait::opencl
