set(cases
  cases/attention.cpp cases/elementwise.cpp cases/graph.cpp cases/irregular.cpp cases/matmul.cpp
  cases/movement.cpp cases/normalization.cpp cases/quantized.cpp cases/recurrent.cpp cases/reduction.cpp
  cases/sampling.cpp cases/window.cpp)
plait_library(plait_conform
  SOURCES case.cpp compare.cpp conform.cpp guarded_buffer.cpp inputs.cpp jitter.cpp judge.cpp
          report.cpp trial.cpp watch.cpp watched_program.cpp worker.cpp ${cases}
  LINKS plait_core)
# Long tables that are built once are not worth the optimiser's time.
set_source_files_properties(${cases} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
