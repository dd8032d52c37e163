find_package(GTest REQUIRED)
add_custom_target(sanitized_tests)

add_subdirectory(graph)
add_subdirectory(kernels)
add_subdirectory(plugins)
add_subdirectory(runtime)
