plait_test(conform_test SANITIZED SOURCES conform_test.cpp LINKS plait_conform)
add_dependencies(conform_test plait_plugins)

plait_test(conform_cpu_test SOURCES cpu_test.cpp LINKS plait_conform)
add_dependencies(conform_cpu_test plait_plugins)
