foreach(name infer serve)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE Plait::plait)
endforeach()

add_executable(example_c infer.c)
target_link_libraries(example_c PRIVATE Plait::plait)

find_library(ONNXRUNTIME_LIBRARY onnxruntime)
find_path(ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(ONNXRUNTIME_LIBRARY AND ONNXRUNTIME_HEADERS)
  add_executable(example_provider provider.cpp)
  target_include_directories(example_provider SYSTEM PRIVATE "${ONNXRUNTIME_HEADERS}")
  target_link_libraries(example_provider PRIVATE "${ONNXRUNTIME_LIBRARY}")
endif()
