find_package(dnnl REQUIRED)

plait_library(plait_cpu_lowering SANITIZED
  SOURCES attention.cpp chain.cpp conv.cpp depthwise.cpp epilogue.cpp generate.cpp
          grouped_weights.cpp indexing.cpp line_conv.cpp linear.cpp lower.cpp movement.cpp
          onednn_conv.cpp pad.cpp pool.cpp reduction.cpp rows.cpp split.cpp weights.cpp windows.cpp
          winograd.cpp
          integer_conv.cpp integer_linear.cpp narrow.cpp narrow_linear.cpp
          round_weights.cpp batched.cpp sampling.cpp
  LINKS plait_sdk
  PRIVATE_LINKS plait_kernels_cpu plait_kernels_reference DNNL::dnnl)

plait_plugin(cpu SOURCES plugin.cpp LINKS plait_cpu_lowering plait_kernels_cpu)
