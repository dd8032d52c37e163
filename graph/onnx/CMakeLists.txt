plait_library(plait_onnx SANITIZED
  SOURCES custom.cpp import.cpp node_order.cpp support.cpp tensors.cpp translate.cpp values.cpp
          builder/body.cpp builder/branches.cpp builder/loops.cpp builder/onnx_value.cpp
          builder/operation.cpp builder/region_types.cpp builder/sizes.cpp files/external_data.cpp
          files/foreign.cpp files/model_files.cpp files/model_image.cpp files/snapshot.cpp
          ops/activation.cpp ops/arithmetic.cpp ops/attention.cpp ops/cast.cpp
          ops/contrib/attention.cpp ops/contrib/fused.cpp ops/contrib/quantized.cpp ops/control.cpp
          ops/conv_transpose.cpp ops/einsum.cpp ops/formulas.cpp ops/generator.cpp ops/heads.cpp
          ops/indexing.cpp ops/linear_attention.cpp ops/logic.cpp ops/loss.cpp ops/matmul.cpp
          ops/movement.cpp ops/ngrams.cpp ops/normalization.cpp ops/packing.cpp ops/quantized.cpp
          ops/random.cpp ops/ranking.cpp ops/recurrent.cpp ops/reduction.cpp ops/resize.cpp
          ops/sampling.cpp ops/selection.cpp ops/sequence.cpp ops/shape.cpp ops/signal.cpp
          ops/sliding.cpp ops/strings.cpp ops/table.cpp ops/window.cpp ops/withdrawn.cpp
          ops/lookup.cpp ops/ml/ensemble.cpp ops/ml/features.cpp ops/ml/linear.cpp ops/ml/scores.cpp
          ops/ml/trees.cpp files/kept_model.cpp proto/messages.cpp proto/tensor_search.cpp proto/wire.cpp
  LINKS plait_ir)
