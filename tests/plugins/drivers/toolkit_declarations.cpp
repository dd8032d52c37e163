// It compiles only if plugins/cuda/toolkit.h agrees with NVIDIA's headers.
#include <cublasLt.h>
#include <cudnn_graph.h>
#include <nvrtc.h>

#include "plugins/cuda/toolkit.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace plait::cuda {

/// Whether a call passes the same things in the same places.
template <class... Ours, class Status, class... Theirs>
constexpr bool agree(int (* /*ours*/)(Ours...), Status (* /*theirs*/)(Theirs...)) {
  return sizeof(Status) == sizeof(int) && ((std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
                                            sizeof(Ours) == sizeof(Theirs)) &&
                                           ...);
}

#define SAME_CALL(library, name) \
  static_assert(agree(decltype(library::Api::name.unchecked)(), decltype (&::name)()))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<int>(ours) == (theirs))

SAME_CALL(nvrtc, nvrtcVersion);
SAME_CALL(nvrtc, nvrtcGetNumSupportedArchs);
SAME_CALL(nvrtc, nvrtcGetSupportedArchs);
SAME_CALL(nvrtc, nvrtcCreateProgram);
SAME_CALL(nvrtc, nvrtcDestroyProgram);
SAME_CALL(nvrtc, nvrtcCompileProgram);
SAME_CALL(nvrtc, nvrtcGetProgramLogSize);
SAME_CALL(nvrtc, nvrtcGetProgramLog);
SAME_CALL(nvrtc, nvrtcGetCUBINSize);
SAME_CALL(nvrtc, nvrtcGetCUBIN);
SAME_CALL(nvrtc, nvrtcGetPTXSize);
SAME_CALL(nvrtc, nvrtcGetPTX);
SAME_CALL(blas, cublasLtCreate);
SAME_CALL(blas, cublasLtDestroy);
SAME_CALL(blas, cublasLtMatmulDescCreate);
SAME_CALL(blas, cublasLtMatmulDescSetAttribute);
SAME_CALL(blas, cublasLtMatmulDescDestroy);
SAME_CALL(blas, cublasLtMatrixLayoutCreate);
SAME_CALL(blas, cublasLtMatrixLayoutDestroy);
SAME_CALL(blas, cublasLtMatmulPreferenceCreate);
SAME_CALL(blas, cublasLtMatmulPreferenceSetAttribute);
SAME_CALL(blas, cublasLtMatmulPreferenceDestroy);
SAME_CALL(blas, cublasLtMatmulAlgoGetHeuristic);
SAME_CALL(blas, cublasLtMatmul);
SAME_CALL(dnn, cudnnCreate);
SAME_CALL(dnn, cudnnDestroy);
SAME_CALL(dnn, cudnnSetStream);
SAME_CALL(dnn, cudnnBackendCreateDescriptor);
SAME_CALL(dnn, cudnnBackendDestroyDescriptor);
SAME_CALL(dnn, cudnnBackendSetAttribute);
SAME_CALL(dnn, cudnnBackendGetAttribute);
SAME_CALL(dnn, cudnnBackendFinalize);
SAME_CALL(dnn, cudnnBackendExecute);

static_assert(sizeof(blas::Choice) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(sizeof(blas::Choice::algorithm) == sizeof(cublasLtMatmulAlgo_t));
SAME_VALUE(blas::kBias | blas::kRelu, CUBLASLT_EPILOGUE_RELU_BIAS);
SAME_VALUE(kF32, CUDA_R_32F);
SAME_VALUE(kF16, CUDA_R_16F);
SAME_VALUE(kF32, CUDNN_DATA_FLOAT);
SAME_VALUE(kF16, CUDNN_DATA_HALF);
SAME_VALUE(nvrtc::kOutOfMemory, NVRTC_ERROR_OUT_OF_MEMORY);
SAME_VALUE(nvrtc::kCompilationError, NVRTC_ERROR_COMPILATION);
SAME_VALUE(blas::kAllocFailed, CUBLAS_STATUS_ALLOC_FAILED);
SAME_VALUE(blas::kExecutionFailed, CUBLAS_STATUS_EXECUTION_FAILED);
SAME_VALUE(blas::kNotSupported, CUBLAS_STATUS_NOT_SUPPORTED);
SAME_VALUE(blas::kCompute32, CUBLAS_COMPUTE_32F);
SAME_VALUE(blas::kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32);
SAME_VALUE(blas::kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
SAME_VALUE(blas::kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
SAME_VALUE(blas::kMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
SAME_VALUE(blas::kPlain, CUBLASLT_EPILOGUE_DEFAULT);
SAME_VALUE(blas::kRelu, CUBLASLT_EPILOGUE_RELU);
SAME_VALUE(blas::kBias, CUBLASLT_EPILOGUE_BIAS);
SAME_VALUE(blas::kReductionMask, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
SAME_VALUE(blas::kAlignmentB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
SAME_VALUE(blas::kAlignmentC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
SAME_VALUE(blas::kAlignmentD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);

namespace dnn {

SAME_VALUE(kBadParameter, CUDNN_STATUS_BAD_PARAM);
SAME_VALUE(kNotSupported, CUDNN_STATUS_NOT_SUPPORTED);
SAME_VALUE(kHostAllocFailed, CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
SAME_VALUE(kDeviceAllocFailed, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
SAME_VALUE(kExecutionFailed, CUDNN_STATUS_EXECUTION_FAILED);
SAME_VALUE(kCrossCorrelation, CUDNN_CROSS_CORRELATION);
SAME_VALUE(kAdd, CUDNN_POINTWISE_ADD);
SAME_VALUE(kRelu, CUDNN_POINTWISE_RELU_FWD);
SAME_VALUE(kKeepNan, CUDNN_PROPAGATE_NAN);
SAME_VALUE(kInstant, CUDNN_HEUR_MODE_INSTANT);
SAME_VALUE(kFallback, CUDNN_HEUR_MODE_FALLBACK);
SAME_VALUE(kTensorCore, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
SAME_VALUE(kStrictNan, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
SAME_VALUE(kRuntimeCompilation, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
SAME_VALUE(kStreamK, CUDNN_KNOB_TYPE_STREAM_K);
SAME_VALUE(Kind::pointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
SAME_VALUE(Kind::convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
SAME_VALUE(Kind::engine, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
SAME_VALUE(Kind::configuration, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
SAME_VALUE(Kind::heuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
SAME_VALUE(Kind::plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
SAME_VALUE(Kind::knob, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
SAME_VALUE(Kind::convolution_node, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
SAME_VALUE(Kind::pointwise_node, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
SAME_VALUE(Kind::graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
SAME_VALUE(Kind::arguments, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
SAME_VALUE(Kind::tensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
SAME_VALUE(Type::handle, CUDNN_TYPE_HANDLE);
SAME_VALUE(Type::data_type, CUDNN_TYPE_DATA_TYPE);
SAME_VALUE(Type::boolean, CUDNN_TYPE_BOOLEAN);
SAME_VALUE(Type::i64, CUDNN_TYPE_INT64);
SAME_VALUE(Type::f32, CUDNN_TYPE_FLOAT);
SAME_VALUE(Type::pointer, CUDNN_TYPE_VOID_PTR);
SAME_VALUE(Type::convolution_mode, CUDNN_TYPE_CONVOLUTION_MODE);
SAME_VALUE(Type::heuristics_mode, CUDNN_TYPE_HEUR_MODE);
SAME_VALUE(Type::knob, CUDNN_TYPE_KNOB_TYPE);
SAME_VALUE(Type::nan_mode, CUDNN_TYPE_NAN_PROPOGATION);
SAME_VALUE(Type::numerical_note, CUDNN_TYPE_NUMERICAL_NOTE);
SAME_VALUE(Type::pointwise_mode, CUDNN_TYPE_POINTWISE_MODE);
SAME_VALUE(Type::descriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR);
SAME_VALUE(Type::behaviour_note, CUDNN_TYPE_BEHAVIOR_NOTE);
SAME_VALUE(Key::pointwise_mode, CUDNN_ATTR_POINTWISE_MODE);
SAME_VALUE(Key::pointwise_precision, CUDNN_ATTR_POINTWISE_MATH_PREC);
SAME_VALUE(Key::pointwise_nan, CUDNN_ATTR_POINTWISE_NAN_PROPAGATION);
SAME_VALUE(Key::convolution_precision, CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
SAME_VALUE(Key::convolution_mode, CUDNN_ATTR_CONVOLUTION_CONV_MODE);
SAME_VALUE(Key::dilations, CUDNN_ATTR_CONVOLUTION_DILATIONS);
SAME_VALUE(Key::strides, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
SAME_VALUE(Key::pads_after, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
SAME_VALUE(Key::pads_before, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
SAME_VALUE(Key::spatial_axes, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
SAME_VALUE(Key::heuristics_mode, CUDNN_ATTR_ENGINEHEUR_MODE);
SAME_VALUE(Key::heuristics_graph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
SAME_VALUE(Key::heuristics_results, CUDNN_ATTR_ENGINEHEUR_RESULTS);
SAME_VALUE(Key::configuration_engine, CUDNN_ATTR_ENGINECFG_ENGINE);
SAME_VALUE(Key::configuration_knobs, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES);
SAME_VALUE(Key::plan_handle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
SAME_VALUE(Key::plan_configuration, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
SAME_VALUE(Key::plan_workspace, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
SAME_VALUE(Key::knob_type, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE);
SAME_VALUE(Key::knob_value, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
SAME_VALUE(Key::alpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
SAME_VALUE(Key::beta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
SAME_VALUE(Key::convolution, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
SAME_VALUE(Key::convolution_w, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W);
SAME_VALUE(Key::convolution_x, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
SAME_VALUE(Key::convolution_y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
SAME_VALUE(Key::pointwise, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
SAME_VALUE(Key::pointwise_x, CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
SAME_VALUE(Key::pointwise_b, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
SAME_VALUE(Key::pointwise_y, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
SAME_VALUE(Key::graph_handle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
SAME_VALUE(Key::graph_nodes, CUDNN_ATTR_OPERATIONGRAPH_OPS);
SAME_VALUE(Key::tensor_alignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
SAME_VALUE(Key::tensor_type, CUDNN_ATTR_TENSOR_DATA_TYPE);
SAME_VALUE(Key::tensor_sizes, CUDNN_ATTR_TENSOR_DIMENSIONS);
SAME_VALUE(Key::tensor_strides, CUDNN_ATTR_TENSOR_STRIDES);
SAME_VALUE(Key::tensor_id, CUDNN_ATTR_TENSOR_UNIQUE_ID);
SAME_VALUE(Key::tensor_is_virtual, CUDNN_ATTR_TENSOR_IS_VIRTUAL);
SAME_VALUE(Key::argument_ids, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
SAME_VALUE(Key::argument_addresses, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
SAME_VALUE(Key::argument_workspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
SAME_VALUE(Key::engine_graph, CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
SAME_VALUE(Key::engine_index, CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
SAME_VALUE(Key::engine_numerical_notes, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
SAME_VALUE(Key::engine_behaviour_notes, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE);

}  // namespace dnn
}  // namespace plait::cuda
