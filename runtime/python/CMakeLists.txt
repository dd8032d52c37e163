find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)

# The project's warnings are not for nanobind's own sources, which are built in this folder.
get_directory_property(project_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(plait_python NB_SUPPRESS_WARNINGS files.cpp fork.cpp generate.cpp
                    log.cpp module.cpp text_process.cpp)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(plait_python PRIVATE ${project_options})
target_include_directories(plait_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(plait_python PRIVATE Plait::plait Threads::Threads)
# The interpreter supplies Python's symbols.
target_link_options(plait_python PRIVATE LINKER:-z,undefs
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

# With python/ of the build tree on its path, Python imports the sources as they are now.
set(package "${PROJECT_BINARY_DIR}/python/plait")
set_target_properties(plait_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(CREATE_LINK "${PROJECT_BINARY_DIR}/lib" "${package}/lib" SYMBOLIC)
# With the glob's own CONFIGURE_DEPENDS, Ninja would always find work to do.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS plait)
file(GLOB sources plait/*.py plait/*.pyi plait/py.typed plait/_routes plait/_speech
     plait/_text)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()
