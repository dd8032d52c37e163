plait_test(server_test SANITIZED
  SOURCES config_test.cpp protocol_test.cpp service_test.cpp upload_test.cpp
  LINKS plait_service plait_core)

plait_plugin(faulty FOLDER "${CMAKE_CURRENT_BINARY_DIR}/plugins" SOURCES faulty.cpp LINKS Plait::sdk)
target_compile_options(plait_faulty PRIVATE -O0)

# The whole server, with its sockets and workers, through real clients. A sanitizer has an allocator
# of its own, so the tests of resident memory run only without one.
if(PLAIT_SANITIZE AND NOT PLAIT_PLAIN_BUILD)
  add_test(NAME served_test WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
           COMMAND python -m pytest -q -m "not slow"
                   -k "not (returns_the_memory or share_external_weights or short_soak)"
                   test_control.py test_repository.py test_tritonclient.py test_workers.py)
  # libprotobuf is built without ASan, so it does not update the marks that its headers put on the
  # spare capacity of a repeated field.
  set(settings "ASAN_OPTIONS=string_append: detect_container_overflow=0"
               "TSAN_OPTIONS=string_append: suppressions='${CMAKE_CURRENT_SOURCE_DIR}/tsan_suppressions.txt'")
  set_tests_properties(served_test PROPERTIES LABELS sanitized TIMEOUT 1800
    ENVIRONMENT "PLAIT_BINARY=$<TARGET_FILE:plait_cli>"
    ENVIRONMENT_MODIFICATION "${settings}")
  target_sources(plait_server PRIVATE abseil_under_tsan.cpp)
  add_dependencies(sanitized_tests plait_cli plait_server plait_faulty)
endif()
