if(PLAIT_PLAIN_BUILD)
  return()
endif()
add_subdirectory(mocks)

plait_test_program(drivers_test
  SOURCES cuda_test.cpp executor_test.cpp faults_test.cpp generation_test.cpp intel_test.cpp
          packed_test.cpp
  LINKS plait_core plait_generate plait_gpu mocks tiny_decoder)
add_dependencies(drivers_test plait_plugins plait_cli)
add_dependencies(sanitized_tests drivers_test)

foreach(plugin opencl cuda level_zero)
  if(NOT TARGET plait_${plugin})
    continue()
  endif()
  set(with "${PROJECT_BINARY_DIR}/mocks/with" ${plugin})
  set(run $<TARGET_FILE:drivers_test> --gtest_brief=1)
  if(plugin STREQUAL cuda)
    list(APPEND run --gtest_filter=-Intel.*)
  else()
    list(APPEND run --gtest_filter=-Cuda.*)
  endif()
  add_test(NAME ${plugin}_test COMMAND ${with} ${run})
  add_test(NAME ${plugin}_slow_test COMMAND ${with} env PLAIT_TEST_FULL=1 ${run})
  set_tests_properties(${plugin}_test PROPERTIES LABELS sanitized TIMEOUT 900)
  set_tests_properties(${plugin}_slow_test PROPERTIES LABELS slow TIMEOUT 3600)
endforeach()

find_path(PLAIT_TOOLKIT_INCLUDE_DIR cudnn_graph.h HINTS /usr/local/cuda/include)
if(TARGET plait_cuda AND EXISTS "${PLAIT_TOOLKIT_INCLUDE_DIR}/cublasLt.h")
  add_library(toolkit_declarations OBJECT toolkit_declarations.cpp)
  target_include_directories(toolkit_declarations PRIVATE "${PROJECT_SOURCE_DIR}")
  target_include_directories(toolkit_declarations SYSTEM PRIVATE "${PLAIT_TOOLKIT_INCLUDE_DIR}")

  find_library(PLAIT_CUDNN_LIBRARY cudnn HINTS "${PLAIT_TOOLKIT_INCLUDE_DIR}/../lib64")
  plait_test(cudnn_test SLOW
    SOURCES cudnn_test.cpp ../../../plugins/cuda/dnn_planner.cpp
    LINKS plait_gpu "${PLAIT_CUDNN_LIBRARY}" ${CMAKE_DL_LIBS})
  target_include_directories(cudnn_test SYSTEM PRIVATE "${PLAIT_TOOLKIT_INCLUDE_DIR}")
  target_link_options(cudnn_test PRIVATE -Wl,--export-dynamic-symbol=cudnnBackendSetAttribute)
else()
  message(NOTICE "plugins/cuda/toolkit.h is not checked, since the CUDA toolkit or cuDNN is missing")
endif()
