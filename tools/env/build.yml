# What building the runtime, its plugins and the command line needs.
name: plait
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx_linux-64=21.1
  - lld=21.1
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - patchelf=0.19
  - onednn ==3.13.4 threadpool_*
  - libhwy=1.4.0
  - libboost-headers=1.91.0
  - libcurl=8.23.0
  - openssl=3.6
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - libgrpc=1.83.1
  - simdjson=4.6
  - zlib=1.3
  - xxhash=0.8.3
  - re2=2025.11.05
  # Headers for the execution provider, and the library for its tests.
  - onnxruntime-cpp ==1.24.2 *_cpu
  # Headers for the GPU plugins, which load their drivers at run time.
  - opencl-headers=2025.06.13
  - ocl-icd=2.3.4
  - cuda-cudart-dev_linux-64=13.0.96
