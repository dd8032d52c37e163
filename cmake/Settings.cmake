# Compiler and linker settings for the whole project.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installation: bin/, lib/ and lib/plait/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

find_program(PLAIT_CCACHE ccache)
if(PLAIT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER "${PLAIT_CCACHE}")
  set(CMAKE_CXX_COMPILER_LAUNCHER "${PLAIT_CCACHE}" sloppiness=pch_defines,time_macros)
endif()

# For programs too, so that they can share the libraries' precompiled headers.
add_compile_options(-fPIC)

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld PLAIT_HAVE_LLD)
if(PLAIT_HAVE_LLD)
  add_link_options(-fuse-ld=lld)
endif()

# Without -ffp-contract=off a loop's body and its remainder may round differently, and a row's
# result would depend on its position.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(PLAIT_WERROR)
  add_compile_options(-Werror)
endif()

if(PLAIT_SANITIZE)
  add_compile_options(-fsanitize=${PLAIT_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PLAIT_SANITIZE})
else()
  # A library that calls into a layer it does not link to fails here.
  add_link_options(LINKER:-z,defs)
endif()

find_package(Threads REQUIRED)
