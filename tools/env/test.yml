# What the tests, the lint and the benchmarks need besides {build,python}.yml.
name: plait
channels:
  - conda-forge
  - nodefaults
# Wheels that are only unpacked, into share/plait/NAME-VERSION, for the data in them.
unpacked:
  - onnx==1.21.0
dependencies:
  - compiler-rt=21.1
  # From 22 on, clang-tidy skips system headers, which halves its time. It needs its own compiler's.
  - clang-tools=22.1
  - clang-22=22.1
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9.5
  - cuda-nvrtc=13.0
  - shellcheck=0.11
  - pocl-cpu=7.1
  - level-zero=1.33.1
  - pip:
      - cohere==7.4.0
      - jsonschema==4.26.0
      - lightgbm==4.7.0
      - magika==1.0.3
      - matplotlib==3.11.2
      - mypy==2.5.0
      - onnx==1.24.0
      - onnxmltools==1.16.0
      - onnxruntime==1.32.0
      - openai==3.76.1
      - openvino==2026.5.1
      - piper-tts==1.8.0
      - prometheus_client==0.27.0
      - pytest==9.2.0
      - ruff==0.17.8
      - scikit-learn==1.9.1
      - skl2onnx==1.20.0
      - sympy==1.14.0
      - tritonclient[grpc,http]==2.75.0
