plait_test(cache_folder_test SANITIZED SOURCES cache_folder_test.cpp LINKS plait_base)
