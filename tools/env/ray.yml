# What the slow tests of plait.ray need. Ray is large, and wants a newer protobuf than tritonclient
# takes, so it has an environment of its own. Its Python must be that of python.yml.
name: plait-ray
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Ray loads it first, and the system's may be too old for Plait.
  - libstdcxx
  - python=3.12
  - pip=26.2
  - pip:
      - onnx==1.24.0
      - pytest==9.2.0
      - ray[data,serve]==2.61.0
