#include "tests/kernels/gpu/bare_device.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "graph/shape/dim_program.h"

namespace plait::gpu {
namespace {

constexpr int kOffsetBits = 40;

void check(cl_int status, std::string_view what) {
  if (status != CL_SUCCESS) base::fail(base::Code::internal, what, ": OpenCL error ", status);
}

}  // namespace

BareDevice::BareDevice() {
  cl_platform_id platform = nullptr;
  check(clGetPlatformIDs(1, &platform, nullptr), "finding a platform");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device_, nullptr), "finding a device");
  context_ = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, nullptr);
  queue_ = clCreateCommandQueue(context_, device_, 0, nullptr);
}

BareDevice::~BareDevice() {
  clFinish(queue_);
  scratch_ = fault_ = nullptr;
  for (const auto& [body, kernel] : kernels_) clReleaseKernel(kernel);
  clReleaseCommandQueue(queue_);
  clReleaseContext(context_);
}

std::shared_ptr<std::byte> BareDevice::allocate(std::size_t bytes, const void* from) {
  std::vector<std::byte> content(bytes, std::byte{0xff});
  if (from != nullptr) std::copy_n(static_cast<const std::byte*>(from), bytes, content.begin());
  cl_int status = CL_SUCCESS;
  cl_mem buffer = bytes == 0 ? nullptr
                             : clCreateBuffer(context_, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                              bytes, content.data(), &status);
  check(status, "allocating");
  buffers_.push_back(buffer);
  return {std::bit_cast<std::byte*>((buffers_.size() - 1) << kOffsetBits), [buffer](std::byte*) {
            if (buffer != nullptr) clReleaseMemObject(buffer);
          }};
}

ir::Bytes BareDevice::upload(std::span<const std::byte> bytes) {
  return allocate(bytes.size(), bytes.data());
}

void BareDevice::download(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 0) return;
  check(clEnqueueReadBuffer(queue_, buffers_[std::bit_cast<std::size_t>(from) >> kOffsetBits],
                            CL_TRUE, 0, bytes, to, 0, nullptr, nullptr),
        "reading");
}

std::byte* BareDevice::scratch(std::size_t bytes) {
  scratch_ = allocate(bytes);
  return scratch_.get();
}

cl_kernel BareDevice::kernel_of(const Source& source) {
  cl_kernel& kernel = kernels_[source.body];
  if (kernel != nullptr) return kernel;
  const std::string text = in_dialect(Dialect::opencl, source.body);
  const char* start = text.c_str();
  cl_program program = clCreateProgramWithSource(context_, 1, &start, nullptr, nullptr);
  // The plugin's options, so that both find the program in PoCL's cache.
  const char* options = "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt";
  if (const cl_int status = clBuildProgram(program, 1, &device_, options, nullptr, nullptr)) {
    std::string log(1 << 16, '\0');
    clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, log.size(), log.data(), nullptr);
    check(status, log.c_str());
  }
  kernel = clCreateKernel(program, source.entry.c_str(), nullptr);
  clReleaseProgram(program);
  return kernel;
}

void BareDevice::launch(const Launch& launch, int /*phase*/) {
  const auto& [program, buffers, scalars, groups] = launch;
  const Source& source = static_cast<const Text&>(program).source;
  cl_kernel kernel = kernel_of(source);
  cl_uint index = 0;
  const auto set = [&](auto value) {
    check(clSetKernelArg(kernel, index++, sizeof(value), &value), source.entry);
  };
  // No table.
  set(cl_mem{});
  set(std::size_t{0});
  for (const void* address : buffers) {
    const auto bits = std::bit_cast<std::size_t>(address);
    set(buffers_[bits >> kOffsetBits]);
    set(bits % (std::size_t{1} << kOffsetBits));
  }
  for (const std::int64_t scalar : scalars) set(scalar);
  cl_uint parameters = 0;
  clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof(parameters), &parameters, nullptr);
  check(index == parameters ? CL_SUCCESS : CL_INVALID_KERNEL_ARGS, source.entry);
  const std::size_t items = source.group_size;
  const std::size_t all = groups * items;
  check(clEnqueueNDRangeKernel(queue_, kernel, 1, nullptr, &all, &items, 0, nullptr, nullptr),
        source.entry);
  check(clFinish(queue_), source.entry);
  launched.insert(source.entry);
}

Tensors BareDevice::run(const sdk::Lowering& lowering, std::span<const std::int64_t> symbols,
                        const Tensors& inputs) {
  const ir::Graph& graph = lowering.graph();
  std::deque<Shape> shapes;
  const auto evaluate = [&](const ir::Shape& dims) -> const Shape& {
    shapes.emplace_back();
    for (const ir::Dim& dim : dims) shapes.back().push_back(ir::evaluate(dim, symbols));
    return shapes.back();
  };
  std::map<ir::ValueId, std::shared_ptr<std::byte>> memory;
  const auto address_of = [&](ir::ValueId id) {
    const ir::Value& value = graph.values[lowering.root(id)];
    std::shared_ptr<std::byte>& own = memory[lowering.root(id)];
    if (!own)
      own =
          allocate(ir::byte_count(value.type.dtype, evaluate(value.type.shape)), value.data.get());
    return own.get();
  };
  for (const ir::Port& port : graph.inputs)
    memory[port.value] = allocate(inputs[port.name].byte_size(), inputs[port.name].data());
  FaultRecord record{};
  fault_ = allocate(sizeof(record), &record);

  sdk::Workspace workspace;
  workspace.set_queue({std::shared_ptr<void>(), this});
  for (const auto& [spec, kernel] : lowering.steps()) {
    std::vector<sdk::Extents> extents;
    std::vector<const void*> operands;
    for (const ir::ValueId id : spec.inputs) {
      extents.emplace_back(evaluate(graph.shape(id)));
      operands.push_back(address_of(id));
    }
    const sdk::Extents y = evaluate(graph.shape(spec.outputs[0]));
    void* const output = address_of(spec.outputs[0]);
    if (base::element_count(y) > 0)
      kernel.launch({extents, {&y, 1}, evaluate(spec.scalars)}, {operands, {&output, 1}},
                    workspace);
  }
  download(reinterpret_cast<std::byte*>(&record), fault_.get(), sizeof(record));
  if (record.tag != 0) base::fail(base::Code::invalid_argument, "index ", record.index);

  Tensors outputs;
  for (const ir::Port& port : graph.outputs) {
    const ir::Type& type = graph.type(port.value);
    Tensor tensor(static_cast<DataType>(type.dtype), evaluate(type.shape));
    download(static_cast<std::byte*>(tensor.data()), address_of(port.value), tensor.byte_size());
    outputs.set(port.name, tensor);
  }
  return outputs;
}

}  // namespace plait::gpu
