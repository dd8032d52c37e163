find_package(hwy REQUIRED)

plait_library(plait_kernels_cpu ARITHMETIC SANITIZED
  SOURCES dispatch.cpp dispatch_blocks.cpp
          dispatch_integer.cpp dispatch_loops.cpp dispatch_low_precision.cpp
          dispatch_windows.cpp elementwise/chain.cpp elementwise/find_formula.cpp
          gemm/bf16_gemm.cpp gemm/gemm_kernels.cpp gemm/peak.cpp movement/grid_sample.cpp
          movement/resample.cpp movement/strided.cpp ranking/top_k.cpp trees/forest.cpp
  LINKS hwy::hwy)

# What remains is AVX-512, AVX2 and SSE2 on x86, and NEON on Arm. The variants of these add nothing
# to f32 arithmetic, and SVE's vectors cannot be the elements of an array, as a tile's are.
set(disabled_targets HWY_SSSE3 HWY_SSE4 HWY_AVX3_DL HWY_AVX3_ZEN4 HWY_AVX3_SPR HWY_AVX10_2
                     HWY_NEON_BF16 HWY_ALL_SVE HWY_RVV)
list(JOIN disabled_targets "|" disabled_targets)
target_compile_definitions(plait_kernels_cpu PUBLIC "HWY_DISABLED_TARGETS=(${disabled_targets})")

function(set_disabled_targets source targets)
  set_source_files_properties(${source} PROPERTIES
    COMPILE_OPTIONS "-UHWY_DISABLED_TARGETS;-DHWY_DISABLED_TARGETS=(${targets})")
endfunction()

# Integer products do gain from the variant that has VNNI. Those in bf16 need Zen 4's.
string(REPLACE "HWY_AVX3_DL|" "" targets "${disabled_targets}")
set_disabled_targets(dispatch_blocks.cpp "${targets}")
set_disabled_targets(dispatch_integer.cpp "${targets}")
string(REPLACE "HWY_AVX3_ZEN4" "HWY_AVX2|HWY_AVX3" targets "${disabled_targets}")
set_disabled_targets(gemm/bf16_gemm.cpp "${targets}")

# Each instruction set takes long to compile under a sanitizer, and no race depends on it.
if(PLAIT_SANITIZE STREQUAL "thread" OR PLAIT_PLAIN_BUILD)
  target_compile_definitions(plait_kernels_cpu PUBLIC HWY_COMPILE_ONLY_STATIC)
endif()
