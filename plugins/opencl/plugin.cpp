// The devices opencl:N, numbered through all platforms with the GPUs first.
#include <algorithm>
#include <utility>

#include "plugins/gpu/driver.h"
#include "plugins/opencl/context.h"

namespace plait::opencl {
namespace {

constexpr cl_uint kIntel = 0x8086;
// Of the extension cl_intel_device_attribute_query.
constexpr cl_device_info kEusPerSubslice = 0x4254;

std::string device_text(cl_device_id device, cl_device_info name) {
  return text_of(cl().clGetDeviceInfo, device, name);
}

std::string platform_name(cl_device_id device) {
  return text_of(cl().clGetPlatformInfo, device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM),
                 CL_PLATFORM_NAME);
}

cl_device_type type_of(cl_device_id device) {
  return device_info<cl_device_type>(device, CL_DEVICE_TYPE) &
         ~cl_device_type{CL_DEVICE_TYPE_DEFAULT};
}

bool has_extension(cl_device_id device, std::string_view name) {
  return device_text(device, CL_DEVICE_EXTENSIONS).find(name) != std::string::npos;
}

bool is_intel_gpu(cl_device_id device) {
  return type_of(device) == CL_DEVICE_TYPE_GPU &&
         device_info<cl_uint>(device, CL_DEVICE_VENDOR_ID) == kIntel;
}

class Driver final : public gpu::Driver {
 public:
  explicit Driver(cl_device_id device)
      : device_(device),
        context_(std::make_shared<Context>(device)),
        // PoCL has a cache of its own, and compiles each kernel once more to hand out a binary.
        keeps_binaries_(platform_name(device) != "Portable Computing Language") {
    // The option fails the build where it is not advertised, except with Intel's driver, which
    // obeys it on every GPU.
    if (is_intel_gpu(device) ||
        (device_info<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
  }

  gpu::Traits traits() const override {
    const auto count = [&](cl_device_info name) {
      return std::max(static_cast<int>(device_info<cl_uint>(device_, name)), 1);
    };
    gpu::Traits traits{.compute_units = count(CL_DEVICE_MAX_COMPUTE_UNITS),
                       .has_f64 = has_extension(device_, "cl_khr_fp64")};
    if (!is_intel_gpu(device_)) return traits;
    traits.largest_tile = gpu::kLargestIntelTile;
    // Intel counts execution units, but a work-group takes a whole subslice of them.
    if (has_extension(device_, "cl_intel_device_attribute_query"))
      traits.compute_units = std::max(traits.compute_units / count(kEusPerSubslice), 1);
    return traits;
  }

  sdk::GroupLimits limits() const override {
    const sdk::GroupLimits limits = gpu::Driver::limits();
    if (type_of(device_) != CL_DEVICE_TYPE_CPU) return limits;
    return {.queued_flops = 8e9, .has_exact_buffers = limits.has_exact_buffers};
  }

  std::string identity() const override {
    return base::str(platform_name(device_), "\n", device_text(device_, CL_DEVICE_NAME), "\n",
                     device_text(device_, CL_DEVICE_VERSION), "\n",
                     device_text(device_, CL_DRIVER_VERSION), "\n", options_, "\n",
                     gpu::in_dialect(dialect_, ""));
  }

  gpu::Built build(const gpu::Source& source) override {
    const std::string text = gpu::in_dialect(dialect_, source.body);
    const char* start = text.c_str();
    const auto program = finish(
        source, create(cl().clCreateProgramWithSource, context_->handle(), 1, &start, nullptr));
    if (!keeps_binaries_) return {program};
    std::size_t size = 0;
    cl().clGetProgramInfo(program->handle.get(), CL_PROGRAM_BINARY_SIZES, sizeof(size), &size,
                          nullptr);
    std::string binary(size, '\0');
    char* room = binary.data();
    cl().clGetProgramInfo(program->handle.get(), CL_PROGRAM_BINARIES, sizeof(room), &room, nullptr);
    return {program, binary};
  }

  std::shared_ptr<const gpu::Program> load(const gpu::Source& source,
                                           const std::string& binary) override {
    const std::size_t size = binary.size();
    const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
    return finish(source, create(cl().clCreateProgramWithBinary, context_->handle(), 1, &device_,
                                 &size, &start, nullptr));
  }

  std::size_t capacity() const override {
    return device_info<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE);
  }
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    return context_->allocate(bytes);
  }
  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    return context_->allocate_pinned(bytes);
  }
  std::unique_ptr<gpu::DriverQueue> create_queue() override {
    return opencl::create_queue(context_);
  }

 private:
  std::shared_ptr<const Program> finish(const gpu::Source& source, cl_program handle) const {
    Program program;
    program.handle = gpu::own(handle, cl().clReleaseProgram.unchecked);
    program.entry = source.entry;
    program.group_size = source.group_size;
    const cl_int status =
        cl().clBuildProgram.unchecked(handle, 1, &device_, options_.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      gpu::fail_build(source,
                      text_of(cl().clGetProgramBuildInfo, handle, device_, CL_PROGRAM_BUILD_LOG));
    }
    check(cl().clBuildProgram.name, status);
    return std::make_shared<const Program>(std::move(program));
  }

  cl_device_id device_;
  gpu::Dialect dialect_ =
      has_extension(device_, "cl_intel_subgroups") ? gpu::Dialect::intel : gpu::Dialect::opencl;
  std::shared_ptr<Context> context_;
  bool keeps_binaries_;
  std::string options_ = "-cl-std=CL1.2 -w";
};

std::vector<cl_device_id> all_devices() {
  const Api& api = cl();
  gpu::refuse_after_fork();
  cl_uint count = 0;
  if (api.clGetPlatformIDs.unchecked(0, nullptr, &count) != CL_SUCCESS || count == 0) {
    base::fail(base::Code::unavailable, "the ICD loader finds no OpenCL driver");
  }
  std::vector<cl_platform_id> platforms(count);
  api.clGetPlatformIDs(count, platforms.data(), nullptr);
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    // A driver without its hardware must not hide the others.
    if (api.clGetDeviceIDs.unchecked(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) !=
        CL_SUCCESS)
      continue;
    devices.resize(devices.size() + count);
    api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, std::span(devices).last(count).data(),
                       nullptr);
  }
  std::ranges::stable_partition(
      devices, [](cl_device_id device) { return type_of(device) == CL_DEVICE_TYPE_GPU; });
  return devices;
}

std::string obstacle_of(cl_device_id device) {
  if (device_info<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_FALSE) return "it is not available";
  if (device_info<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE)
    return "it has no compiler";
  if (device_text(device, CL_DEVICE_OPENCL_C_VERSION) < "OpenCL C 1.2")
    return "it lacks OpenCL C 1.2";
  if (device_info<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < gpu::kMaxGroupSize ||
      device_info<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) < gpu::kMaxLocalBytes) {
    return base::str("the kernels need work-groups of ", gpu::kMaxGroupSize, " items and ",
                     gpu::kMaxLocalBytes, " bytes of local memory");
  }
  return {};
}

std::vector<gpu::Found> find() {
  std::vector<gpu::Found> found;
  for (cl_device_id device : all_devices()) {
    const bool integrated = device_info<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE;
    found.push_back(
        {base::str(device_text(device, CL_DEVICE_NAME), ", through ", platform_name(device)),
         type_of(device) != CL_DEVICE_TYPE_GPU ? 0
         : integrated                          ? 110
                                               : 200,
         obstacle_of(device)});
  }
  return found;
}

std::unique_ptr<gpu::Driver> open(std::size_t index) {
  return std::make_unique<Driver>(gpu::listed_at(all_devices(), index));
}

}  // namespace
}  // namespace plait::opencl

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  namespace opencl = plait::opencl;
  return plait::gpu::export_vendor(
      host, {"opencl", opencl::find, opencl::open, plait::gpu::has_gpu_files});
}
