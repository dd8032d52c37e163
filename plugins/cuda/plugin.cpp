// The devices cuda:N, numbered as the driver numbers them.
#include <map>
#include <mutex>
#include <set>

#include "plugins/cuda/nvrtc.h"
#include "plugins/cuda/queue.h"
#include "plugins/cuda/trial.h"
#include "plugins/sdk/backend/backend.h"

namespace plait::cuda {
namespace {

struct Hardware {
  explicit Hardware(std::size_t index) {
    cu().cuDeviceGet(&device, static_cast<int>(index));
    std::array<char, 256> text{};
    cu().cuDeviceGetName(text.data(), static_cast<int>(text.size()), device);
    name = text.data();
    capability = capability_of(device);
    cu().cuDeviceGetAttribute(&units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  }

  CUdevice device = 0;
  std::string name;
  int capability = 0;
  int units = 0;
};

std::string text_of(const gpu::VendorEpilogue& epilogue, ir::DType dtype, bool tf32) {
  return base::str(" in ", name_of(dtype), tf32 ? " or less" : "",
                   epilogue.bias ? " with a bias" : "", epilogue.residual ? " with a residual" : "",
                   epilogue.relu ? " with ReLU" : "");
}

bool ends_compilation(const base::Fault& fault) {
  return fault.code() == base::Code::unavailable || fault.code() == base::Code::out_of_memory;
}

class Driver final : public gpu::Driver {
 public:
  explicit Driver(std::size_t index)
      : index_(index),
        hardware_(index),
        compiler_(hardware_.capability),
        context_(hardware_.device) {}

  gpu::Traits traits() const override {
    return {.compute_units = hardware_.units,
            .has_f64 = true,
            .has_tensor_cores = hardware_.capability >= 80};
  }

  sdk::GroupLimits limits() const override {
    sdk::GroupLimits limits = gpu::Driver::limits();
    limits.replays = uses_graphs_ && !limits.has_exact_buffers;
    return limits;
  }

  std::string identity() const override {
    int version = 0;
    cu().cuDriverGetVersion(&version);
    return base::str(hardware_.name, "\nCUDA ", version, "\n", compiler_.identity());
  }

  gpu::Built build(const gpu::Source& source) override {
    std::string binary = compiler_.compile(source);
    return {load(source, binary), binary};
  }

  std::shared_ptr<const gpu::Program> load(const gpu::Source& source,
                                           const std::string& binary) override {
    const Context::Current current(context_);
    CUmodule module = nullptr;
    cu().cuModuleLoadData(&module, binary.c_str());
    Kernel kernel;
    kernel.module = context_.own(module, cu().cuModuleUnload.unchecked);
    kernel.group_size = source.group_size;
    cu().cuModuleGetFunction(&kernel.one, module, "plait_one");
    cu().cuModuleGetFunction(&kernel.many, module, "plait_many");
    return std::make_shared<const Kernel>(std::move(kernel));
  }

  std::size_t capacity() const override {
    std::size_t bytes = 0;
    cu().cuDeviceTotalMem(&bytes, hardware_.device);
    return bytes;
  }
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    return context_.allocate(bytes);
  }
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    return context_.allocate_pinned(bytes);
  }

  bool holds_foreign(const std::byte* address, std::size_t bytes) override {
    // For an address that CUDA does not know, the call succeeds and gives zeros.
    std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                     CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned type = 0;
    int ordinal = -1;
    CUdeviceptr start = 0;
    std::size_t size = 0;
    std::array<void*, 4> values{&type, &ordinal, &start, &size};
    const Context::Current current(context_);
    cu().cuPointerGetAttributes(names.size(), names.data(), values.data(), on_device(address));
    return type == CU_MEMORYTYPE_DEVICE && std::cmp_equal(ordinal, index_) &&
           on_device(address) + bytes <= start + size;
  }

  // DLPack's producers order their writes before this stream, and Plait's streams do not wait for
  // it.
  void await_other_libraries() override {
    const Context::Current current(context_);
    cu().cuStreamSynchronize(CU_STREAM_LEGACY);
  }

  std::unique_ptr<gpu::DriverQueue> create_queue() override { return cuda::create_queue(context_); }

  gpu::Routine vendor(const gpu::VendorMatMul& matmul, bool tf32) override {
    if (!is_wanted("cublas") || matmul.k == 0 || matmul.n == 0) return {};
    return routine("cuBLASLt",
                   base::str("product by ", matmul.k, "x", matmul.n,
                             text_of(matmul.epilogue, matmul.dtype, tf32)),
                   matmul,
                   [&] { return blas_routines(context_, hardware_.capability, matmul, tf32); });
  }

  gpu::Routine vendor(const gpu::VendorConvolution& shape, bool tf32) override {
    if (!is_wanted("cudnn") || shape.channels == 0 || shape.filters == 0) return {};
    gpu::Routine found = routine(
        "cuDNN",
        base::str("convolution ", std::array{shape.channels, shape.filters, shape.groups},
                  std::array{shape.image, shape.window, shape.strides, shape.dilations, shape.pads},
                  text_of(shape.epilogue, shape.dtype, tf32)),
        shape, [&] { return dnn_routines(context_, adviser_, shape, tf32); });
    if (found.program && (shape.image[0] == 0 || shape.image[1] == 0))
      found.takes =
          std::bind_front(&Routine::takes, std::static_pointer_cast<const Routine>(found.program));
    return found;
  }

 private:
  /// Layers of one shape share a routine, which is tried once.
  template <class Case, class Make>
  gpu::Routine routine(const std::string& library, const std::string& what, const Case& wanted,
                       const Make& make) {
    if (wanted.dtype != ir::DType::f32 && wanted.dtype != ir::DType::f16) return {};
    const std::string name = library + "'s " + what;
    const std::lock_guard lock(mutex_);
    if (missing_.contains(library)) return {};
    if (const auto known = routines_.find(name); known != routines_.end()) return known->second;
    try {
      return routines_[name] = best_of(make(), wanted);
    } catch (const gpu::MissingLibrary& fault) {
      missing_.insert(library);
      sdk::warn(
          base::str(library, " is not used, and slower kernels take its place: ", fault.what()));
      return {};
    } catch (const base::Fault& fault) {
      if (ends_compilation(fault)) throw;
      if (fault.code() == base::Code::internal)
        sdk::warn(base::str(name, " is not used: ", fault.what()));
      return routines_[name];
    }
  }

  /// The first that proves row-wise, or else the last, if that passes its trial.
  template <class Case>
  gpu::Routine best_of(const Candidates& candidates, const Case& wanted) {
    for (const auto& candidate : std::span(candidates).first(candidates.size() - 1)) {
      try {
        if (try_out(*this, *candidate, wanted)) return {candidate, true};
      } catch (const base::Fault& fault) {
        if (ends_compilation(fault)) throw;
      }
    }
    return {candidates.back(), try_out(*this, *candidates.back(), wanted)};
  }

  std::size_t index_;
  Hardware hardware_;
  Compiler compiler_;
  Context context_;
  bool uses_graphs_ = is_wanted("graphs");
  std::mutex mutex_;
  std::map<std::string, gpu::Routine> routines_;
  /// The libraries that could not be loaded.
  std::set<std::string> missing_;
  std::shared_ptr<dnn::Adviser> adviser_;
};

std::vector<gpu::Found> find() {
  const Api& api = cu();
  gpu::refuse_after_fork();
  if (const CUresult result = api.cuInit.unchecked(0); result != CUDA_ERROR_NO_DEVICE) {
    check(api.cuInit.name, result);
  } else {
    return {};
  }
  int count = 0;
  api.cuDeviceGetCount(&count);
  std::vector<gpu::Found> found;
  for (int i = 0; i < count; ++i) {
    const Hardware hardware(i);
    found.push_back({base::str(hardware.name, ", sm_", hardware.capability), 300});
    try {
      const Compiler compiler(hardware.capability);
    } catch (const base::Fault& fault) {
      found.back().obstacle = fault.what();
    }
  }
  return found;
}

std::unique_ptr<gpu::Driver> open(std::size_t index) {
  gpu::refuse_after_fork();
  return std::make_unique<Driver>(index);
}

}  // namespace
}  // namespace plait::cuda

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  return plait::gpu::export_vendor(host, {"cuda", plait::cuda::find, plait::cuda::open});
}
