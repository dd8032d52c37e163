# Only headers are needed: ONNX Runtime hands its functions to the library when it loads it.
find_path(PLAIT_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT PLAIT_ONNXRUNTIME_HEADERS)
  message(STATUS "The execution provider is left out: it needs the headers of ONNX Runtime 1.24")
  return()
endif()

add_library(plait_onnxruntime MODULE factory.cpp model_writer.cpp partition.cpp placement.cpp
            provider.cpp)
target_include_directories(plait_onnxruntime SYSTEM PRIVATE "${PLAIT_ONNXRUNTIME_HEADERS}")
target_compile_definitions(plait_onnxruntime PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(plait_onnxruntime PRIVATE Plait::plait plait_base)
target_link_options(plait_onnxruntime PRIVATE
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(plait_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
