plait_library(plait_onnx
  SOURCES custom.cpp files/external_data.cpp files/foreign.cpp import.cpp proto/messages.cpp
          files/model_files.cpp files/model_image.cpp files/snapshot.cpp proto/tensor_search.cpp
          node_order.cpp support.cpp tensors.cpp translate.cpp values.cpp proto/wire.cpp ops/activation.cpp
          ops/arithmetic.cpp ops/attention.cpp builder/body.cpp builder/branches.cpp ops/cast.cpp
          ops/control.cpp ops/conv_transpose.cpp
          builder/onnx_value.cpp ops/einsum.cpp ops/formulas.cpp
          ops/generator.cpp ops/heads.cpp ops/indexing.cpp ops/matmul.cpp ops/linear_attention.cpp
          ops/logic.cpp builder/loops.cpp ops/loss.cpp ops/contrib/attention.cpp
          ops/contrib/fused.cpp ops/movement.cpp ops/ngrams.cpp ops/normalization.cpp
          builder/operation.cpp ops/packing.cpp ops/quantized.cpp ops/contrib/quantized.cpp
          ops/random.cpp ops/ranking.cpp ops/recurrent.cpp ops/reduction.cpp builder/region_types.cpp
          ops/resize.cpp ops/sampling.cpp ops/selection.cpp ops/sequence.cpp ops/shape.cpp
          ops/signal.cpp builder/sizes.cpp ops/sliding.cpp ops/strings.cpp ops/table.cpp ops/window.cpp
  LINKS plait_ir)
