#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace plait::onnx {

/// What a file that did not parse is instead of ONNX, and what to do about it. Nothing if it begins
/// as an ONNX model does.
std::optional<std::string> describe_foreign(std::string_view bytes);

}  // namespace plait::onnx
