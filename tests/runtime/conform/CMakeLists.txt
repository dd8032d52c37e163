plait_test(conform_test SANITIZED SOURCES conform_test.cpp LINKS plait_conform)
add_dependencies(conform_test plait_plugins)
