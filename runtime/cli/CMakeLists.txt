
# What the commands are made of; the tests and the benchmarks use it too.
plait_library(plait_cli_parts
  SOURCES generated_inputs.cpp latency_histogram.cpp load.cpp npy.cpp
          progress_bar.cpp shape_range.cpp tensor_files.cpp text.cpp
  LINKS plait_core plait_ir)

add_executable(plait_cli
  bench.cpp check.cpp compile.cpp conform.cpp devices.cpp inspect.cpp json_reports.cpp
  main.cpp model_options.cpp python.cpp run.cpp serve.cpp text_command.cpp)
target_link_libraries(plait_cli PRIVATE
  plait_cli_parts plait_conform plait_hub plait_onnx CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(plait_cli PROPERTIES OUTPUT_NAME plait)
plait_use_precompiled(plait_cli plait_std_headers)
add_dependencies(plait_cli plait_plugins)
# These run once, and their libraries' templates take long to optimise.
set_source_files_properties(json_reports.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0
                            SKIP_PRECOMPILE_HEADERS ON)
