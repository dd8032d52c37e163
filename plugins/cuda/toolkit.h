// What the plugin uses of NVRTC, cuBLASLt and cuDNN 9. Their headers are packaged with a gigabyte
// of libraries, so it is declared here; tests/plugins/drivers compares it with them where they are
// present.
#pragma once

#include <array>
#include <cstdint>

#include "plugins/cuda/context.h"
#include "plugins/cuda/libraries.h"

#define PLAIT_CUDA_FUNCTION(function, ...) \
  gpu::Function<int(__VA_ARGS__), check> function { library, #function }

namespace plait::cuda {

using Handle = void*;

namespace nvrtc {

inline constexpr int kOutOfMemory = 1, kCompilationError = 6;

void check(const char* function, int status);

struct Api {
  gpu::Library library = toolkit_library("nvrtc");
  PLAIT_CUDA_FUNCTION(nvrtcVersion, int*, int*);
  PLAIT_CUDA_FUNCTION(nvrtcGetNumSupportedArchs, int*);
  PLAIT_CUDA_FUNCTION(nvrtcGetSupportedArchs, int*);
  PLAIT_CUDA_FUNCTION(nvrtcCreateProgram, Handle*, const char*, const char*, int,
                      const char* const*, const char* const*);
  PLAIT_CUDA_FUNCTION(nvrtcDestroyProgram, Handle*);
  PLAIT_CUDA_FUNCTION(nvrtcCompileProgram, Handle, int, const char* const*);
  PLAIT_CUDA_FUNCTION(nvrtcGetProgramLogSize, Handle, std::size_t*);
  PLAIT_CUDA_FUNCTION(nvrtcGetProgramLog, Handle, char*);
  PLAIT_CUDA_FUNCTION(nvrtcGetCUBINSize, Handle, std::size_t*);
  PLAIT_CUDA_FUNCTION(nvrtcGetCUBIN, Handle, char*);
  PLAIT_CUDA_FUNCTION(nvrtcGetPTXSize, Handle, std::size_t*);
  PLAIT_CUDA_FUNCTION(nvrtcGetPTX, Handle, char*);
};

}  // namespace nvrtc

/// cuBLASLt and cuDNN number the types alike.
inline constexpr int kF32 = 0, kF16 = 2;

namespace blas {

inline constexpr int kAllocFailed = 3, kExecutionFailed = 13, kNotSupported = 15;
inline constexpr int kCompute32 = 68, kComputeTf32 = 77;
inline constexpr int kEpilogue = 7, kBiasPointer = 8;
inline constexpr std::uint32_t kPlain = 1, kRelu = 2, kBias = 4;
inline constexpr int kMostWorkspace = 1, kReductionMask = 3, kAlignmentB = 6, kAlignmentC = 7,
                     kAlignmentD = 8;

struct Choice {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

void check(const char* function, int status);

struct Api {
  gpu::Library library = toolkit_library("cublasLt");
  PLAIT_CUDA_FUNCTION(cublasLtCreate, Handle*);
  PLAIT_CUDA_FUNCTION(cublasLtDestroy, Handle);
  PLAIT_CUDA_FUNCTION(cublasLtMatmulDescCreate, Handle*, int, int);
  PLAIT_CUDA_FUNCTION(cublasLtMatmulDescSetAttribute, Handle, int, const void*, std::size_t);
  PLAIT_CUDA_FUNCTION(cublasLtMatmulDescDestroy, Handle);
  PLAIT_CUDA_FUNCTION(cublasLtMatrixLayoutCreate, Handle*, int, std::uint64_t, std::uint64_t,
                      std::int64_t);
  PLAIT_CUDA_FUNCTION(cublasLtMatrixLayoutDestroy, Handle);
  PLAIT_CUDA_FUNCTION(cublasLtMatmulPreferenceCreate, Handle*);
  PLAIT_CUDA_FUNCTION(cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, std::size_t);
  PLAIT_CUDA_FUNCTION(cublasLtMatmulPreferenceDestroy, Handle);
  PLAIT_CUDA_FUNCTION(cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle,
                      Handle, Handle, int, Choice*, int*);
  PLAIT_CUDA_FUNCTION(cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*,
                      Handle, const void*, const void*, Handle, void*, Handle, const void*, void*,
                      std::size_t, CUstream);
};

}  // namespace blas

namespace dnn {

inline constexpr int kBadParameter = 2000, kNotSupported = 3000, kHostAllocFailed = 4003,
                     kDeviceAllocFailed = 4004, kExecutionFailed = 5000;
inline constexpr int kCrossCorrelation = 1, kAdd = 0, kRelu = 100, kKeepNan = 1, kInstant = 0,
                     kFallback = 2;
inline constexpr int kTensorCore = 0, kStrictNan = 9, kRuntimeCompilation = 0, kStreamK = 38;

enum class Kind : int {
  pointwise = 0,
  convolution = 1,
  engine = 2,
  configuration = 3,
  heuristics = 4,
  plan = 5,
  knob = 7,
  convolution_node = 10,
  pointwise_node = 13,
  graph = 15,
  arguments = 16,
  tensor = 17,
};

enum class Type : int {
  handle = 0,
  data_type = 1,
  boolean = 2,
  i64 = 3,
  f32 = 4,
  pointer = 6,
  convolution_mode = 7,
  heuristics_mode = 8,
  knob = 9,
  nan_mode = 10,
  numerical_note = 11,
  pointwise_mode = 14,
  descriptor = 15,
  behaviour_note = 19,
};

enum class Key : int {
  pointwise_mode = 0,
  pointwise_precision = 1,
  pointwise_nan = 2,
  convolution_precision = 100,
  convolution_mode = 101,
  dilations = 102,
  strides = 103,
  pads_after = 104,
  pads_before = 105,
  spatial_axes = 106,
  heuristics_mode = 200,
  heuristics_graph = 201,
  heuristics_results = 202,
  configuration_engine = 300,
  configuration_knobs = 302,
  plan_handle = 400,
  plan_configuration = 401,
  plan_workspace = 402,
  knob_type = 600,
  knob_value = 601,
  alpha = 700,
  beta = 701,
  convolution = 702,
  convolution_w = 703,
  convolution_x = 704,
  convolution_y = 705,
  pointwise = 750,
  pointwise_x = 751,
  pointwise_b = 752,
  pointwise_y = 753,
  graph_handle = 800,
  graph_nodes = 801,
  tensor_alignment = 900,
  tensor_type = 901,
  tensor_sizes = 902,
  tensor_strides = 903,
  tensor_id = 906,
  tensor_is_virtual = 907,
  argument_ids = 1000,
  argument_addresses = 1001,
  argument_workspace = 1003,
  engine_graph = 1300,
  engine_index = 1301,
  engine_numerical_notes = 1303,
  engine_behaviour_notes = 1305,
};

void check(const char* function, int status);

struct Api {
  gpu::Library library = cudnn_library();
  PLAIT_CUDA_FUNCTION(cudnnCreate, Handle*);
  PLAIT_CUDA_FUNCTION(cudnnDestroy, Handle);
  PLAIT_CUDA_FUNCTION(cudnnSetStream, Handle, CUstream);
  PLAIT_CUDA_FUNCTION(cudnnBackendCreateDescriptor, Kind, Handle*);
  PLAIT_CUDA_FUNCTION(cudnnBackendDestroyDescriptor, Handle);
  PLAIT_CUDA_FUNCTION(cudnnBackendSetAttribute, Handle, Key, Type, std::int64_t, const void*);
  PLAIT_CUDA_FUNCTION(cudnnBackendGetAttribute, Handle, Key, Type, std::int64_t, std::int64_t*,
                      void*);
  PLAIT_CUDA_FUNCTION(cudnnBackendFinalize, Handle);
  PLAIT_CUDA_FUNCTION(cudnnBackendExecute, Handle, Handle, Handle);
};

}  // namespace dnn
}  // namespace plait::cuda
