add_subdirectory(sdk)
add_subdirectory(reference)
add_subdirectory(cpu)
