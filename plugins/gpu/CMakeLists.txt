add_subdirectory(lower)

plait_library(plait_gpu
  SOURCES allocations.cpp device.cpp driver.cpp library.cpp queue.cpp recording.cpp replays.cpp
  LINKS plait_sdk plait_kernels_gpu
  PRIVATE_LINKS plait_gpu_lowering ${CMAKE_DL_LIBS})

# A plugin that needs its vendor's HEADER to build, and no library until it runs. Sets
# PLAIT_<name>_INCLUDE_DIR. CI sets the variable PLAIT_REQUIRE_GPU_PLUGINS.
function(plait_gpu_plugin name)
  cmake_parse_arguments(ARG "" "HEADER" "SOURCES;LINKS;SEARCH" ${ARGN})
  if(PLAIT_PLAIN_BUILD)
    return()
  endif()
  find_path(PLAIT_${name}_INCLUDE_DIR ${ARG_HEADER} ${ARG_SEARCH})
  if(PLAIT_${name}_INCLUDE_DIR)
    plait_plugin(${name} SOURCES ${ARG_SOURCES} LINKS plait_gpu ${ARG_LINKS})
    target_include_directories(plait_${name} SYSTEM PRIVATE "${PLAIT_${name}_INCLUDE_DIR}")
    plait_use_precompiled(plait_${name} plait_std_headers)
  elseif(DEFINED ENV{PLAIT_REQUIRE_GPU_PLUGINS})
    message(FATAL_ERROR "The plugin ${name} needs ${ARG_HEADER}")
  else()
    message(NOTICE "The plugin ${name} is left out, since ${ARG_HEADER} is missing")
  endif()
endfunction()
