plait_test(sdk_test SANITIZED_IN_CI SOURCES sdk_test.cpp LINKS plait_sdk)

# The file compiles with a plain member, so a failure below can only come from the member.
add_library(plain_params OBJECT aliasing_params.cpp)
target_link_libraries(plain_params PRIVATE plait_sdk)
target_compile_definitions(plain_params PRIVATE "MEMBER=Nested<float>")
target_compile_options(plain_params PRIVATE -O0)

function(rejects_params name member)
  add_test(NAME params_reject_${name}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only "-DMEMBER=${member}"
                   -I "${PROJECT_SOURCE_DIR}" -I "${PROJECT_SOURCE_DIR}/plugins/sdk/include"
                   "${CMAKE_CURRENT_SOURCE_DIR}/aliasing_params.cpp")
  set_tests_properties(params_reject_${name} PROPERTIES
                       PASS_REGULAR_EXPRESSION "Params must be a plain value")
endfunction()

rejects_params(pointer "float*")
rejects_params(reference "Refers")
rejects_params(span "std::span<float>")
rejects_params(shared_ptr "std::shared_ptr<int>")
rejects_params(nested_pointer "Nested<const int*>")
rejects_params(class_that_hides_a_pointer "Opaque")
