add_library(plait_headers INTERFACE)
target_include_directories(plait_headers INTERFACE include)
target_link_libraries(plait_headers INTERFACE plait_plugin_headers)

find_package(CLI11 2.3 REQUIRED)

find_package(nlohmann_json 3.11 REQUIRED)

# Builds between two releases have one version, but must not share cached models.
set(patterns ../base ../graph ../kernels/reference ../plugins/sdk
             api cache compile execute generate loader process profile schedule)
list(TRANSFORM patterns APPEND "/*.[ch]*")
file(GLOB_RECURSE digested ${patterns})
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
  SOURCES source_digest.cpp api/c_api.cpp api/compiled_model.cpp api/core.cpp api/model.cpp
          api/model_lookup.cpp api/named_options.cpp
          api/request.cpp api/tensor.cpp cache/cache_key.cpp cache/model_cache.cpp
          compile/compiler.cpp compile/partition.cpp compile/placement.cpp compile/program.cpp
          compile/record.cpp compile/region_passes.cpp compile/size_checks.cpp compile/split.cpp
          compile/weight_table.cpp execute/growing_tensor.cpp execute/host_stages.cpp
          execute/output_memory.cpp execute/packing.cpp execute/regions.cpp
          execute/request_strings.cpp
          execute/runner.cpp execute/signature.cpp execute/slices.cpp execute/transfer.cpp
          execute/trimming.cpp execute/variants.cpp
          loader/device.cpp loader/kernel_plugin.cpp loader/library_file.cpp loader/node_view.cpp
          loader/operators.cpp loader/plugin_step.cpp loader/plugins.cpp process/budget.cpp
          process/log.cpp process/process.cpp process/status.cpp profile/step_costs.cpp
          profile/timeline.cpp schedule/admission.cpp schedule/core_shares.cpp
          schedule/dispatch.cpp schedule/job.cpp schedule/job_queue.cpp schedule/run.cpp
          schedule/scheduled_model.cpp schedule/scheduler.cpp schedule/stream.cpp
          schedule/stream_threads.cpp schedule/thread_pool.cpp
  LINKS plait_headers plait_abi plait_base plait_passes
  PRIVATE_LINKS plait_sdk plait_hub plait_onnx plait_kernels_reference
                nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(api/c_api.cpp api/core.cpp PROPERTIES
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

add_subdirectory(hub)
add_subdirectory(generate)
add_subdirectory(conform)
add_subdirectory(server)
add_subdirectory(cli)
add_subdirectory(onnxruntime)
if(PLAIT_BUILD_PYTHON OR PLAIT_FOR_WHEEL)
  add_subdirectory(python)
endif()
