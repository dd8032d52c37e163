# One library under the names of all that it mocks. Those lie apart from it: under a sanitizer,
# dlopen searches the test program's own run path, and would find them without `with`.
set(folder "${PROJECT_BINARY_DIR}/mocks")
add_library(mocks SHARED control.cpp)
set_target_properties(mocks PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${folder}/lib")
target_include_directories(mocks PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(mocks PRIVATE ${CMAKE_DL_LIBS})
plait_use_precompiled(mocks plait_std_headers)

function(mock_driver plugin)
  cmake_parse_arguments(ARG "" "" "SOURCES;NAMES" ${ARGN})
  target_sources(mocks PRIVATE ${ARG_SOURCES})
  target_include_directories(mocks SYSTEM PRIVATE "${PLAIT_${plugin}_INCLUDE_DIR}")
  file(MAKE_DIRECTORY "${folder}")
  foreach(name ${ARG_NAMES})
    file(CREATE_LINK lib/libmocks.so "${folder}/${name}" SYMBOLIC)
  endforeach()
endfunction()

if(TARGET plait_opencl)
  mock_driver(opencl SOURCES opencl_layer.cpp)
endif()
if(TARGET plait_cuda)
  mock_driver(cuda
    SOURCES cublas.cpp cuda.cpp cuda_streams.cpp cuda_threads.cpp cudnn.cpp cudnn_convolution.cpp
            nvrtc.cpp
    NAMES libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9)
  # The sanitizers cannot follow its switches between stacks.
  set_source_files_properties(cuda_threads.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=all SKIP_PRECOMPILE_HEADERS ON)
  set(compile "'${CMAKE_CXX_COMPILER}' -std=c++17 -w -O0 -ffp-contract=off -shared -fPIC -nostdlib++")
  if(PLAIT_HAVE_LLD)
    string(APPEND compile " -fuse-ld=lld")
  endif()
  set_source_files_properties(nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
    "MOCK_COMPILE=\"${compile} -lm -include '${CMAKE_CURRENT_SOURCE_DIR}/cuda_prelude.h'\"")
endif()
if(TARGET plait_level_zero)
  find_library(PLAIT_OPENCL_LIBRARY OpenCL REQUIRED)
  mock_driver(level_zero SOURCES level_zero.cpp level_zero_lists.cpp ocloc.cpp NAMES libocloc.so)
  target_link_libraries(mocks PRIVATE "${PLAIT_OPENCL_LIBRARY}")
endif()
configure_file(with.in "${folder}/with" @ONLY)
