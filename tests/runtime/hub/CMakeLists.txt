plait_test(hub_test SANITIZED
  SOURCES hub_test.cpp loopback_server.cpp
  LINKS plait_hub Threads::Threads)
