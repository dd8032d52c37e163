# What builds llama.cpp for the benchmarks. Its threads are OpenMP's, which GCC has.
name: plait-llama-cpp
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake
  - gxx=14
  - ninja
  - python=3.12
  - pip=26.2
