find_package(benchmark REQUIRED)

add_subdirectory(kernels)

add_executable(plait_load drivers/load_main.cpp)
target_link_libraries(plait_load PRIVATE plait_cli_parts)
plait_use_precompiled(plait_load plait_std_headers)
add_dependencies(plait_load plait_generate_load plait_peak plait_plugins)

add_executable(plait_generate_load drivers/generate_main.cpp)
target_link_libraries(plait_generate_load PRIVATE plait)
plait_use_precompiled(plait_generate_load plait_std_headers)

add_executable(plait_peak drivers/peak_main.cpp)
target_link_libraries(plait_peak PRIVATE plait_kernels_cpu Threads::Threads)

add_executable(plait_bench_overhead suites/overhead.cpp)
target_link_libraries(plait_bench_overhead PRIVATE plait benchmark::benchmark_main)
add_dependencies(plait_bench_overhead plait_plugins)
