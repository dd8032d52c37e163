find_package(GTest REQUIRED)
add_custom_target(sanitized_tests)

plait_precompile(plait_test_headers <gmock/gmock.h>)
target_link_libraries(plait_test_headers PRIVATE GTest::gmock)
target_compile_options(plait_test_headers PRIVATE -O0)

add_subdirectory(base)
add_subdirectory(fuzz)
add_subdirectory(graph)
add_subdirectory(kernels)
add_subdirectory(plugins)
add_subdirectory(runtime)
