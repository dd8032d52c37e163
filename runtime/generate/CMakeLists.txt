plait_library(plait_generate SANITIZED
  SOURCES cache.cpp cache_layout.cpp decoder.cpp decoder_graph.cpp encoder_graph.cpp engine.cpp
          generator.cpp loop.cpp page_pool.cpp pass.cpp prefill_probe.cpp sampler.cpp sequence.cpp
  LINKS plait_core
  PRIVATE_LINKS plait_hub plait_onnx plait_kernels_reference Threads::Threads)
target_sources(plait PRIVATE $<TARGET_OBJECTS:plait_generate>)
