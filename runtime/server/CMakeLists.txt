find_package(gRPC 1.65 CONFIG QUIET)
find_package(OpenSSL QUIET COMPONENTS SSL)
find_package(simdjson CONFIG QUIET)
find_package(ZLIB QUIET)
find_path(Beast_FOUND boost/beast/http/basic_parser.hpp)
foreach(package gRPC OpenSSL simdjson ZLIB Beast)
  if(NOT ${package}_FOUND)
    message(NOTICE "Plait: the server is left out, because ${package} was not found")
    return()
  endif()
endforeach()

# Generated while configuring, since the lint reads the header and builds nothing.
set(schema runtime/server/protocol/messages)
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS protocol/messages.proto)
get_target_property(protoc protobuf::protoc LOCATION)
file(MAKE_DIRECTORY "${generated}/new")
execute_process(COMMAND "${protoc}" "--cpp_out=${generated}/new" ${schema}.proto
                WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMAND_ERROR_IS_FATAL ANY)
foreach(file ${schema}.pb.h ${schema}.pb.cc)
  configure_file("${generated}/new/${file}" "${generated}/${file}" COPYONLY)
endforeach()
plait_library(plait_messages SOURCES "${generated}/${schema}.pb.cc" LINKS protobuf::libprotobuf)
target_include_directories(plait_messages SYSTEM PUBLIC "${generated}")
# A release build of Abseil lacks functions that its headers otherwise call, and the members that
# they add under a sanitizer.
target_compile_definitions(plait_messages PUBLIC NDEBUG NDEBUG_SANITIZER)

# All that needs no socket. Whoever links it also brings the public API, shared or static.
plait_library(plait_service
  SOURCES timer_queue.cpp grpc_methods.cpp http_messages.cpp http_routes.cpp log.cpp metrics.cpp
          reply_budget.cpp reports.cpp service.cpp models/config.cpp models/interface.cpp
          models/classification.cpp models/repository.cpp models/sources.cpp models/statistics.cpp
          protocol/failure.cpp protocol/inference.cpp protocol/compression.cpp protocol/json_request.cpp
          protocol/json_response.cpp protocol/multipart.cpp protocol/protobuf.cpp protocol/text.cpp
          text/call.cpp text/catalogue.cpp text/errors.cpp text/routes.cpp text/upload.cpp
  LINKS plait_headers plait_onnx nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE_LINKS plait_hub plait_messages absl::time OpenSSL::Crypto simdjson::simdjson ZLIB::ZLIB)
target_include_directories(plait_service SYSTEM PRIVATE "${Beast_FOUND}")

# libplait_server.so, which is loaded only to serve.
add_library(plait_server MODULE
  server.cpp models/local_executor.cpp transport/grpc_listener.cpp transport/http_listener.cpp
  workers/channel.cpp workers/supervisor.cpp workers/worker_choice.cpp workers/link.cpp
  workers/payloads.cpp workers/pool.cpp workers/subprocess.cpp workers/worker.cpp
  workers/worker_executor.cpp text/processes.cpp options.cpp)
target_include_directories(plait_server SYSTEM PRIVATE "${Beast_FOUND}")
target_link_libraries(plait_server PRIVATE
                      plait plait_service plait_messages CLI11::CLI11 gRPC::grpc++ gRPC::grpc OpenSSL::SSL)
target_link_options(plait_server PRIVATE
                    LINKER:--as-needed "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
plait_use_precompiled(plait_server plait_std_headers)
# It runs once, and CLI11's templates take long to optimise.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
