find_package(OpenCL REQUIRED)
add_executable(check_kernels bare_device.cpp check_kernels.cpp)
target_link_libraries(check_kernels PRIVATE plait_conform plait_gpu_lowering OpenCL::OpenCL)
target_compile_options(check_kernels PRIVATE -O0)
add_dependencies(check_kernels plait_plugins)

plait_test(gpu_lowering_test SOURCES lowering_test.cpp LINKS plait_gpu_lowering)

plait_test(gpu_random_graph_test SLOW
  SOURCES random_graph_test.cpp ../../support/random_graph.cpp LINKS plait_core)
add_dependencies(gpu_random_graph_test plait_plugins)
