plait_test(cli_test SANITIZED
  SOURCES generated_inputs_test.cpp npy_test.cpp reporting_test.cpp
  LINKS plait_cli_parts)
