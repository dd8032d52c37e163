find_package(re2 REQUIRED)

# The IR and its shapes refer to each other, so they are one library.
plait_library(plait_ir SOURCES
  archive.cpp attrs.cpp builder.cpp dtype.cpp expand.cpp expand_indexing.cpp expand_sampling.cpp
  expr.cpp forest.cpp graph.cpp op.cpp parse.cpp pattern.cpp print.cpp quantized.cpp recurrence.cpp
  strings.cpp verify.cpp
  ../shape/dim.cpp ../shape/dim_functions.cpp ../shape/dim_program.cpp ../shape/fold.cpp
  ../shape/infer.cpp ../shape/last_symbol.cpp ../shape/requirement.cpp ../shape/tighten.cpp
  LINKS plait_base
  PRIVATE_LINKS re2::re2)
