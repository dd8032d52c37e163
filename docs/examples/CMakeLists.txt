foreach(name infer serve)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE Plait::plait)
endforeach()
