#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "plait/tensor.h"
#include "tests/kernels/gpu/recorder.h"

namespace plait::gpu {

/// The first OpenCL device. Each value has a buffer of exactly its size, not a
/// part of an arena, so that Oclgrind sees every access past an end.
class BareDevice : public Recorder, public Launcher {
 public:
  BareDevice();
  ~BareDevice() override;

  ir::Bytes upload(std::span<const std::byte> bytes) override;

  /// Throws a fault for a bad index.
  Tensors run(const sdk::Lowering& lowering, std::span<const std::int64_t> symbols,
              const Tensors& inputs);

  void launch(const Launch& launch, int phase) override;
  std::byte* scratch(std::size_t bytes) override;
  void* fault_record() override { return fault_.get(); }
  std::int32_t fault_tag() const override { return 1; }

  /// Memory that starts as a copy of `from`, or else as bytes that read as NaN or -1.
  std::shared_ptr<std::byte> allocate(std::size_t bytes, const void* from = nullptr);
  void download(std::byte* to, const std::byte* from, std::size_t bytes) override;

  /// The entry points that have run.
  std::set<std::string> launched;

 private:
  // Steps call none of these.
  void begin(std::size_t /*members*/) override {}
  void enter(std::size_t /*step*/, std::size_t /*member*/) override {}
  void upload(std::byte* /*to*/, const std::byte* /*from*/, std::size_t /*bytes*/) override {}
  void copy(std::byte* /*to*/, const std::byte* /*from*/, std::size_t /*bytes*/) override {}
  void wait() override {}
  void finish() override {}
  std::optional<sdk::StepFault> fault_of(std::size_t /*member*/) const override { return {}; }
  void abandon() noexcept override {}

  cl_kernel kernel_of(const Source& source);

  cl_device_id device_ = nullptr;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  std::map<std::string, cl_kernel> kernels_;
  /// An address is an index into these, and an offset.
  std::vector<cl_mem> buffers_{nullptr};
  std::shared_ptr<std::byte> scratch_;
  std::shared_ptr<std::byte> fault_;
};

}  // namespace plait::gpu
