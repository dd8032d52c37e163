plait_library(plait_onnx
  SOURCES custom.cpp external_data.cpp file.cpp foreign.cpp import.cpp mapped_file.cpp messages.cpp
          model_files.cpp model_image.cpp snapshot.cpp tensor_search.cpp
          schedule.cpp support.cpp tensors.cpp translate.cpp values.cpp wire.cpp ops/activation.cpp
          ops/arithmetic.cpp ops/attention.cpp ops/body.cpp ops/branches.cpp ops/cast.cpp
          ops/control.cpp ops/conv_transpose.cpp
          ops/datum.cpp ops/einsum.cpp ops/formulas.cpp
          ops/generator.cpp ops/heads.cpp ops/indexing.cpp ops/linear.cpp ops/linear_attention.cpp
          ops/logic.cpp ops/loops.cpp ops/loss.cpp ops/microsoft_attention.cpp
          ops/microsoft_fused.cpp ops/movement.cpp ops/ngrams.cpp ops/normalization.cpp
          ops/operation.cpp ops/packing.cpp ops/quantized.cpp ops/quantized_contrib.cpp
          ops/random.cpp ops/ranking.cpp ops/recurrent.cpp ops/reduction.cpp ops/region_types.cpp
          ops/resize.cpp ops/sampling.cpp ops/selection.cpp ops/sequence.cpp ops/shape.cpp
          ops/signal.cpp ops/sizes.cpp ops/sliding.cpp ops/strings.cpp ops/table.cpp ops/window.cpp
  LINKS plait_base plait_ir)
