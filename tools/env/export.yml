# What exporting models from PyTorch needs, and the tests and the example that use PyTorch. It is a
# separate environment, made when first wanted. Its Python must be the main environment's.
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
      - jiwer==4.0.0
      - onnx==1.24.0
      - onnx-ir==1.2.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
      - pytest==9.2.0
      - soundfile==0.14.0
      - soxr==1.1.0
