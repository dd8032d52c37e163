plait_library(plait_passes
  SOURCES
    attention.cpp
    batch.cpp
    channels_last.cpp
    fold_constants.cpp
    fold_scales.cpp
    fusion.cpp
    match.cpp
    merge_duplicates.cpp
    optimise.cpp
    pass.cpp
    recognise_composites.cpp
    quantized_weights.cpp
    recognise_quantized.cpp
    simplify.cpp
    widen.cpp
  LINKS plait_ir)
