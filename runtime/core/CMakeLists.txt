find_package(nlohmann_json 3.11 REQUIRED)

# Builds between two releases have one version, but must not share cached models.
file(GLOB_RECURSE digested
     "${PROJECT_SOURCE_DIR}/graph/*.[ch]*" "${PROJECT_SOURCE_DIR}/kernels/reference/*.[ch]*"
     "${PROJECT_SOURCE_DIR}/base/*.[ch]*" "*.[ch]*" "../generate/*.[ch]*")
# With the glob's own CONFIGURE_DEPENDS, Ninja would always find work to do.
list(TRANSFORM digested REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folders})
list(JOIN digested "\n" lines)
file(CONFIGURE OUTPUT digested.txt CONTENT "${lines}\n")
add_custom_command(OUTPUT source_digest.cpp
  COMMAND "${CMAKE_COMMAND}" -DLIST=digested.txt -DOUTPUT=source_digest.cpp
          -P "${PROJECT_SOURCE_DIR}/cmake/SourceDigest.cmake"
  DEPENDS ${digested} "${CMAKE_CURRENT_BINARY_DIR}/digested.txt" VERBATIM)

# The runtime with its internals in reach, for the command line and the tests.
plait_library(plait_core SANITIZED
  SOURCES cache_key.cpp compile.cpp compiler.cpp core.cpp cores.cpp counter.cpp
          device.cpp growing.cpp host_stages.cpp job.cpp kernel_plugin.cpp
          library_file.cpp log.cpp model.cpp model_cache.cpp model_lookup.cpp node_view.cpp operators.cpp
          output_memory.cpp
          packing.cpp partition.cpp placement.cpp plugin_step.cpp plugins.cpp process.cpp
          program.cpp record.cpp region_passes.cpp request.cpp runner.cpp scheduler.cpp
          signature.cpp size_checks.cpp source_digest.cpp split.cpp status.cpp step_costs.cpp
          stream.cpp team.cpp tensor.cpp texts.cpp timeline.cpp transfer.cpp variants.cpp
          weight_table.cpp
  LINKS plait_headers plait_abi plait_base plait_passes
  PRIVATE_LINKS plait_sdk plait_hub plait_onnx plait_kernels_reference
                nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(core.cpp PROPERTIES
                            COMPILE_DEFINITIONS "PLAIT_VERSION=\"${PROJECT_VERSION}\"")

# What programs link to. It exports the public API alone.
add_library(plait SHARED $<TARGET_OBJECTS:plait_core>)
add_library(Plait::plait ALIAS plait)
target_link_libraries(plait PUBLIC $<BUILD_INTERFACE:plait_headers> PRIVATE plait_core)
set_target_properties(plait PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(plait INTERFACE cxx_std_20)
# Detached workers and fork handlers may outlive a dlclose.
target_link_options(plait PRIVATE LINKER:-z,nodelete)
target_link_options(plait PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/library.map")
add_dependencies(plait plait_plugins)
