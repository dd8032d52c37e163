# What exporting models from PyTorch needs. It is a separate environment, made only when the slow
# tests or a benchmark first want such a model.
name: plait-export
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.10.0
  - transformers=5.17.0
  - onnx=1.21.0
  - onnxscript=0.5.6
