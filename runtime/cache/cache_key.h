#pragma once

#include <string>
#include <string_view>

#include "plait/core.h"
#include "runtime/loader/plugins.h"

namespace plait::core {

/// A checksum of the sources that decide what a model is compiled to, made by the build.
std::string_view source_digest();

/// As `onnx::model_checksum`, of a model in memory.
std::string content_digest_of_bytes(std::string_view model);

/// Differs wherever the compiled model may. Threads and streams do not enter, so that one entry
/// serves any number of workers. `content` also says how the model is imported.
std::string cache_key(const std::string& content, const CompileOptions& options,
                      const Plugins& plugins, const std::string& device);

}  // namespace plait::core
