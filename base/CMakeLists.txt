find_path(PLAIT_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Not under a sanitizer, since it also reads the loaded plugins, with the gaps between their constants.
add_library(plait_digest STATIC digest.cpp)
target_include_directories(plait_digest PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(plait_digest SYSTEM PRIVATE "${PLAIT_XXHASH_INCLUDE_DIR}")
target_compile_options(plait_digest PRIVATE -O2 -fno-sanitize=all)

plait_library(plait_base SANITIZED
  SOURCES cache_folder.cpp charge.cpp counter.cpp fault.cpp file.cpp machine.cpp mapped_file.cpp
          memory.cpp
  LINKS plait_digest)
