#include <unordered_map>

#include "plugins/opencl/context.h"

namespace plait::opencl {
namespace {

class Queue final : public gpu::DriverQueue {
 public:
  explicit Queue(std::shared_ptr<Context> context)
      : context_(std::move(context)), queue_(context_->create_queue()) {}

  void upload(std::byte* to, const std::byte* from, std::size_t bytes) override {
    const Context::Place target = context_->find(to);
    cl().clEnqueueWriteBuffer(queue_.get(), target.buffer, CL_FALSE, target.offset, bytes, from, 0,
                              nullptr, nullptr);
    cl().clFlush(queue_.get());
  }

  void download(std::byte* to, const std::byte* from, std::size_t bytes) override {
    const Context::Place source = context_->find(from);
    cl().clEnqueueReadBuffer(queue_.get(), source.buffer, CL_FALSE, source.offset, bytes, to, 0,
                             nullptr, nullptr);
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    const Context::Place target = context_->find(to);
    const Context::Place source = context_->find(from);
    cl().clEnqueueCopyBuffer(queue_.get(), source.buffer, target.buffer, source.offset,
                             target.offset, bytes, 0, nullptr, nullptr);
  }

  void launch(const gpu::Launch& launch) override {
    const auto& program = static_cast<const Program&>(launch.program);
    gpu::Owned<cl_kernel>& kernel = kernels_[&program];
    if (!kernel) {
      kernel = gpu::own(create(cl().clCreateKernel, program.handle.get(), program.entry.c_str()),
                        cl().clReleaseKernel.unchecked);
    }
    cl_uint index = 0;
    const auto set = [&](auto value) {
      cl().clSetKernelArg(kernel.get(), index++, sizeof(value), &value);
    };
    for (const void* address : launch.buffers) {
      const Context::Place place = context_->find(address);
      set(place.buffer);
      set(cl_ulong{place.offset});
    }
    for (const std::int64_t scalar : launch.scalars) set(scalar);
    const std::size_t items = launch.groups * program.group_size;
    cl().clEnqueueNDRangeKernel(queue_.get(), kernel.get(), 1, nullptr, &items, &program.group_size,
                                0, nullptr, nullptr);
  }

  void wait() override {
    const cl_int status = cl().clFinish.unchecked(queue_.get());
    // From this call, it is how Intel's driver reports a GPU that has hung.
    if (status == CL_OUT_OF_RESOURCES)
      base::fail(base::Code::unavailable, "the device is lost (clFinish gave OpenCL error ", status,
                 ")");
    check(cl().clFinish.name, status);
  }

 private:
  std::shared_ptr<Context> context_;
  /// A kernel holds its arguments, so queues cannot share one.
  std::unordered_map<const Program*, gpu::Owned<cl_kernel>> kernels_;
  gpu::Owned<cl_command_queue> queue_;
};

}  // namespace

std::unique_ptr<gpu::DriverQueue> create_queue(std::shared_ptr<Context> context) {
  return std::make_unique<Queue>(std::move(context));
}

}  // namespace plait::opencl
