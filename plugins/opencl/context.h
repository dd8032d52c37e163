#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "plugins/gpu/driver.h"
#include "plugins/opencl/api.h"

namespace plait::opencl {

struct Program final : gpu::Program {
  gpu::Owned<cl_program> handle;
  std::string entry;
  std::size_t group_size = 1;
};

/// A device's context and its buffers. OpenCL 1.2 has no addresses, so they are made up: the high
/// bits number the buffer, and the low ones are the offset. Any thread may use it.
class Context : public std::enable_shared_from_this<Context> {
 public:
  struct Place {
    /// Null for an address that lies in no buffer.
    cl_mem buffer = nullptr;
    std::size_t offset = 0;
  };

  explicit Context(cl_device_id device);

  cl_device_id device() const { return device_; }
  cl_context handle() const { return handle_.get(); }

  /// It finishes its commands before it is released.
  gpu::Owned<cl_command_queue> create_queue() const;
  std::shared_ptr<std::byte> allocate(std::size_t bytes);
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes);
  Place find(const void* address);

 private:
  gpu::Owned<cl_mem> create_buffer(cl_mem_flags flags, std::size_t bytes) const;

  cl_device_id device_;
  std::size_t most_bytes_;
  gpu::Owned<cl_context> handle_;
  /// For mapping pinned memory.
  gpu::Owned<cl_command_queue> queue_;

  std::mutex mutex_;
  /// The first stands for null.
  std::vector<gpu::Owned<cl_mem>> buffers_{1};
  std::vector<std::size_t> free_;
};

std::unique_ptr<gpu::DriverQueue> create_queue(std::shared_ptr<Context> context);

}  // namespace plait::opencl
