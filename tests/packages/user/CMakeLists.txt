# A user's project. With -DSOURCE=URL it fetches Plait, and otherwise finds it.
cmake_minimum_required(VERSION 3.25)
project(User CXX)

if(SOURCE)
  include(FetchContent)
  FetchContent_Declare(Plait GIT_REPOSITORY "${SOURCE}" GIT_TAG main)
  FetchContent_MakeAvailable(Plait)
else()
  find_package(Plait 0.1 REQUIRED)
endif()

add_executable(user main.cpp)
target_link_libraries(user PRIVATE Plait::plait Plait::sdk)
set_target_properties(user PROPERTIES ENABLE_EXPORTS ON)
