#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/server/protocol/inference.h"

// The protocol's HTTP form: JSON, which binary tensors may follow.
namespace plait::server {

inline constexpr std::size_t kDeepestJson = 64;

/// `room` limits the bytes of the tensors. The model and the version are left to the caller.
InferRequest decode_json_request(std::string_view json, std::string_view binary, std::size_t room);

/// What the server itself reads of a call to a text route.
struct TextRequestHead {
  std::string model;          ///< Empty if it names none.
  int priority = 0;           ///< The highest goes first.
  std::uint64_t timeout = 0;  ///< In microseconds; 0 for none.
  /// A hash of its salt. Calls with equal ones gain from going to the same process.
  std::optional<std::size_t> affinity;
};
TextRequestHead decode_json_text_head(std::string_view json);

/// The body of a call to the repository, which may be empty.
struct RepositoryRequest {
  bool only_ready = false;
  std::vector<std::string> parameters;
};
RepositoryRequest decode_json_repository_request(std::string_view json);

struct JsonResponse {
  Body body;
  /// Set if binary tensors follow the JSON.
  std::optional<std::size_t> json_size;
};
JsonResponse encode_json_response(const InferResponse& response);

}  // namespace plait::server
