find_package(benchmark REQUIRED)
find_package(dnnl REQUIRED)

add_executable(plait_bench_kernels conv.cpp gemm.cpp low_precision.cpp rows.cpp)
target_link_libraries(plait_bench_kernels PRIVATE plait_kernels_cpu DNNL::dnnl
                      benchmark::benchmark_main)
plait_use_precompiled(plait_bench_kernels plait_std_headers)
