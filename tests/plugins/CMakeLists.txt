add_subdirectory(sdk)
add_subdirectory(cpu)
add_subdirectory(drivers)
add_subdirectory(template)
