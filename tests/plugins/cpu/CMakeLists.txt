find_package(hwy REQUIRED)

plait_test(cpu_plugin_test SANITIZED_IN_CI
  SOURCES conv_test.cpp fusion_test.cpp harness.cpp low_precision_test.cpp precision_test.cpp
          steps_test.cpp
  LINKS hwy::hwy plait_cpu_lowering)
