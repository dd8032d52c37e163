add_library(plait_headers INTERFACE)
target_include_directories(plait_headers INTERFACE include)

find_package(CLI11 2.3 REQUIRED)

add_subdirectory(hub)
add_subdirectory(core)
add_subdirectory(generate)
add_subdirectory(conform)
add_subdirectory(server)
add_subdirectory(cli)
if(PLAIT_BUILD_PYTHON OR PLAIT_FOR_WHEEL)
  add_subdirectory(python)
endif()
