# The loader wants a library to define each version that is asked of it, though it then takes the
# symbols from wherever they are.
set(GLIBCXX_3.4.31 "global: _ZNSt7__cxx1112basic_stringIc*_M_replace_cold*;")
set(GLIBCXX_3.4.32 "global: _ZSt21ios_base_library_initv;")
set(CXXABI_1.3.15 "global: __cxa_call_terminate;")
set(script "GLIBCXX_3.4 { local: *; };\nCXXABI_1.3 {};\n")
foreach(number RANGE 1 32)
  foreach(version GLIBCXX_3.4.${number} CXXABI_1.3.${number})
    string(APPEND script "${version} { ${${version}} };\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${script}")

add_library(plait_cxx MODULE cxx.cpp)
set(name plait-cxx-${PROJECT_VERSION})
set_target_properties(plait_cxx PROPERTIES
  OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
  CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN OFF)
target_link_options(plait_cxx PRIVATE LINKER:-soname,lib${name}.so
                    "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map")
