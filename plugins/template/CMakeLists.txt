cmake_minimum_required(VERSION 3.20)
project(PlaitExample LANGUAGES CXX)

if(NOT TARGET Plait::sdk)
  find_package(Plait REQUIRED)
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Builds libplait_NAME.so, as Plait looks for it in the folders of PLAIT_PLUGIN_PATH.
function(add_plugin name)
  add_library(plait_${name} MODULE ${ARGN})
  target_link_libraries(plait_${name} PRIVATE Plait::sdk)
  target_compile_features(plait_${name} PRIVATE cxx_std_20)
  # Otherwise a loop's body and its remainder may round differently, which breaks weaving.
  target_compile_options(plait_${name} PRIVATE -ffp-contract=off)
  set_target_properties(plait_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endfunction()

add_plugin(example device.cpp)
add_plugin(example_operator operator.cpp)
