add_subdirectory(hub)
add_subdirectory(core)
add_subdirectory(conform)
add_subdirectory(cli)
