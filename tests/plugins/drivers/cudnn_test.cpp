// The plugin's planner on the real cuDNN, which needs no GPU if it is given a device's properties
// in place of a handle. This program stands between the two, and makes that exchange.
#include <cudnn_graph.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include "base/fault.h"
#include "plugins/cuda/dnn_planner.h"

namespace {

constexpr std::string_view kH100 = R"({"deviceName": "H100", "deviceVer": 900, "driverVer": 13000,
  "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048,
  "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 52428800, "totalGlobalMem": 85000000000,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

cudnnBackendDescriptor_t properties() {
  static const cudnnBackendDescriptor_t kProperties = [] {
    cudnnBackendDescriptor_t made = nullptr;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    cudnnBackendSetAttribute(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                             kH100.size() + 1, std::string(kH100).c_str());
    EXPECT_EQ(cudnnBackendFinalize(made), CUDNN_STATUS_SUCCESS);
    return made;
  }();
  return kProperties;
}

}  // namespace

[[gnu::visibility("default")]] cudnnStatus_t cudnnBackendSetAttribute(
    cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
    cudnnBackendAttributeType_t type, std::int64_t count, const void* values) {
  const auto set = REAL(cudnnBackendSetAttribute);
  const auto set_properties = [&](cudnnBackendAttributeName_t under) {
    const cudnnBackendDescriptor_t device = properties();
    return set(descriptor, under, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
               static_cast<const void*>(&device));
  };
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
    return set_properties(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
    set_properties(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINE_OPERATION_GRAPH) set_properties(CUDNN_ATTR_ENGINE_DEVICEPROP);
  return set(descriptor, name, type, count, values);
}

namespace plait::cuda {

// The empty name is this program's.
gpu::Library cudnn_library() { return gpu::Library(""); }

namespace dnn {
namespace {

using ir::DType;

gpu::VendorConvolution square(DType dtype, std::int64_t channels, std::int64_t filters,
                              std::int64_t window, std::int64_t stride, std::int64_t image) {
  return {dtype,
          channels,
          filters,
          1,
          {window, window},
          {stride, stride},
          {1, 1},
          {window / 2, window / 2},
          {image, image},
          {.bias = true, .relu = true}};
}

void expect_one_engine(const gpu::VendorConvolution& shape, const std::vector<Image>& images) {
  const Planner planner(shape, false);
  const Engine engine = planner.choose(nullptr);
  // In f32 the workspace for 64 images can pass the limit, and they then go in halves.
  const std::int64_t most = shape.dtype == DType::f16 ? 64 : 32;
  for (const Image image : images) {
    for (const std::int64_t batch : std::array<std::int64_t, 3>{1, 3, most}) {
      EXPECT_NE(planner.plan_for(nullptr, engine, batch, image).handle, nullptr) << base::str(
          shape.dtype, " ", shape.channels, " channels, ", batch, " images of ", image);
    }
  }
}

TEST(Cudnn, OneEngineTakesAllBatchesOfEachFusedConvolutionInResNet50) {
  for (const DType dtype : {DType::f16, DType::f32}) {
    for (const auto& [channels, filters, window, stride, image] : {std::array{3, 64, 7, 2, 224},
                                                                   {64, 64, 3, 1, 56},
                                                                   {128, 128, 3, 2, 56},
                                                                   {128, 128, 3, 1, 28},
                                                                   {256, 256, 3, 2, 28},
                                                                   {256, 256, 3, 1, 14},
                                                                   {512, 512, 3, 2, 14},
                                                                   {512, 512, 3, 1, 7},
                                                                   {256, 512, 1, 2, 56},
                                                                   {512, 1024, 1, 2, 28},
                                                                   {1024, 2048, 1, 2, 14}}) {
      expect_one_engine(square(dtype, channels, filters, window, stride, image), {{image, image}});
    }
  }
}

TEST(Cudnn, OneEngineTakesImagesOfAnySize) {
  expect_one_engine(square(DType::f16, 64, 64, 3, 1, 0), {{1, 1}, {9, 9}, {48, 321}, {200, 200}});
}

TEST(Cudnn, FusesAConvolutionInF16WithAnOddCountOfOutputs) {
  expect_one_engine(square(DType::f16, 8, 5, 3, 1, 7), {{7, 7}});
}

}  // namespace
}  // namespace dnn
}  // namespace plait::cuda
