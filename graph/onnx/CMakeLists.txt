plait_library(plait_onnx
  SOURCES external_data.cpp foreign.cpp import.cpp  mapped_file.cpp messages.cpp
          schedule.cpp support.cpp tensors.cpp translate.cpp wire.cpp
          ops/activation.cpp ops/arithmetic.cpp ops/attention.cpp ops/control.cpp ops/einsum.cpp
          ops/expr.cpp ops/formulas.cpp ops/generator.cpp ops/indexing.cpp ops/linear.cpp
          ops/logic.cpp ops/movement.cpp ops/normalization.cpp ops/operation.cpp ops/reduction.cpp
          ops/resize.cpp ops/shape.cpp ops/sizes.cpp ops/table.cpp ops/window.cpp
          ops/cast.cpp ops/quantized.cpp ops/quantized_contrib.cpp
          values.cpp ops/body.cpp ops/datum.cpp ops/recurrent.cpp ops/regions.cpp ops/selection.cpp
          ops/sequence.cpp ops/strings.cpp
          ops/heads.cpp ops/loss.cpp ops/microsoft_attention.cpp ops/microsoft_fused.cpp
          ops/ngrams.cpp ops/random.cpp ops/ranking.cpp ops/sampling.cpp ops/signal.cpp
          ops/sliding.cpp ops/linear_attention.cpp ops/packing.cpp
  LINKS plait_ir)
