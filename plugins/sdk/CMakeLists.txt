# The public headers for plugins.
add_library(plait_plugin_headers INTERFACE)
add_library(Plait::sdk ALIAS plait_plugin_headers)
target_include_directories(plait_plugin_headers INTERFACE
                           "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

# What both sides of the ABI need.
plait_library(plait_abi SANITIZED SOURCES graph_view.cpp shared_weights.cpp
  LINKS plait_ir plait_plugin_headers)

plait_library(plait_sdk SANITIZED
  SOURCES backend.cpp compile_plan.cpp lowering.cpp memory_plan.cpp plan.cpp reference_kernel.cpp
          saved_parts.cpp stream.cpp weaving.cpp workspace.cpp
  LINKS plait_abi plait_base plait_passes
  PRIVATE_LINKS plait_kernels_reference)
