# Since 7.83 libcurl keeps credentials from a redirect to another port or protocol as well.
find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

plait_library(plait_hub
  SOURCES cache.cpp http.cpp hub.cpp model_name.cpp settings.cpp text_files.cpp
  LINKS plait_headers
  PRIVATE_LINKS plait_onnx CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto)
