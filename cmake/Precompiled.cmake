# Most of the time that a file takes to compile goes to the standard library's headers, and in tests
# to GoogleTest's, so those are compiled once. The lint checks each file without them.

set(PLAIT_COMMON_HEADERS
    <algorithm> <array> <atomic> <chrono> <cmath> <deque> <filesystem> <fstream> <functional> <map>
    <memory> <mutex> <numeric> <optional> <random> <ranges> <set> <span> <sstream> <string>
    <thread> <unordered_map> <variant> <vector>)

# plait_precompile(NAME HEADER...): a set of headers that `plait_use_precompiled` shares. A target
# that uses it must have its optimisation level.
function(plait_precompile name)
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cpp" CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${PROJECT_BINARY_DIR}/empty.cpp")
  target_precompile_headers(${name} PRIVATE ${PLAIT_COMMON_HEADERS} ${ARGN})
  if(DEFINED ENV{CCACHE_PCH_EXTSUM})
    # ./plait lets build trees share objects. A precompiled header names its tree and fails once that
    # is deleted, so each makes its own. ccache hashes this file instead, and the headers themselves.
    set_target_properties(${name} PROPERTIES CXX_COMPILER_LAUNCHER "")
    file(CONFIGURE OUTPUT CMakeFiles/${name}.dir/cmake_pch.hxx.pch.sum CONTENT ${name})
  endif()
endfunction()

function(plait_use_precompiled target name)
  # GCC turns down a precompiled header whose macros differ from the file's.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    target_precompile_headers(${target} REUSE_FROM ${name})
  endif()
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Lets ccache reuse what was compiled against a precompiled header.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()
plait_precompile(plait_std_headers)
