set(conda_include "$ENV{CONDA_PREFIX}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include")
plait_gpu_plugin(cuda HEADER cuda.h SEARCH HINTS "${conda_include}" /usr/local/cuda/include
  SOURCES blas.cpp context.cpp dnn.cpp dnn_planner.cpp libraries.cpp nvrtc.cpp plugin.cpp queue.cpp
          trial.cpp
  LINKS plait_kernels_reference)
