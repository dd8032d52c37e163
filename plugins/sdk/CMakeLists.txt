# The public headers for plugins.
add_library(plait_plugin_headers INTERFACE)
add_library(Plait::sdk ALIAS plait_plugin_headers)
target_include_directories(plait_plugin_headers INTERFACE
                           "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

# What both sides of the ABI need.
plait_library(plait_abi SANITIZED SOURCES backend/graph_view.cpp backend/shared_weights.cpp
  LINKS plait_ir plait_plugin_headers)

plait_library(plait_sdk SANITIZED
  SOURCES backend/backend.cpp backend/compile_plan.cpp backend/lowering.cpp
          backend/reference_kernel.cpp executor/memory_plan.cpp
          executor/plan.cpp executor/stream_executor.cpp executor/weaving.cpp
          executor/workspace.cpp
  LINKS plait_abi plait_base plait_passes
  PRIVATE_LINKS plait_kernels_reference)
