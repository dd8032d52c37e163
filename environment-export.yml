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
  - timm=1.0.27
  - pip=26.2
  # conda-forge's onnxscript 0.5.6 folds batch normalisation into a bias of the wrong shape.
  - pip:
      - onnx==1.24.0
      - onnx-ir==1.2.0
      - onnxscript==0.7.2
