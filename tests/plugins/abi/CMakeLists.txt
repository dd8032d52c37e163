# In plain C, against the header of the first release, which first/ keeps unchanged.
plait_plugin(sample FOLDER "${PROJECT_BINARY_DIR}/tests/plugins/abi" SOURCES kernels.c sample.c table.c
             LINKS ${CMAKE_DL_LIBS})
target_include_directories(plait_sample PRIVATE first)
target_compile_definitions(plait_sample PRIVATE _GNU_SOURCE)

plait_plugin(thrower FOLDER "${PROJECT_BINARY_DIR}/tests/plugins/abi" SOURCES thrower.cpp LINKS Plait::sdk)
plait_plugin(warner FOLDER "${PROJECT_BINARY_DIR}/tests/plugins/abi/warner" SOURCES warner.c
             LINKS Plait::sdk Threads::Threads)
