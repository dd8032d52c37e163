plait_test(passes_test SANITIZED
  SOURCES batch_test.cpp channels_last_test.cpp passes_test.cpp
  LINKS plait_passes plait_kernels_reference)
