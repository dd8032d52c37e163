add_library(plait_headers INTERFACE)
target_include_directories(plait_headers INTERFACE include)

add_subdirectory(hub)
add_subdirectory(core)
add_subdirectory(conform)
add_subdirectory(cli)
