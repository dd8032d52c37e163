#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace plait::hub {

/// Told how far a download has come. `total` is 0 where the size is unknown.
using Progress =
    std::function<void(const std::string& file, std::int64_t done, std::int64_t total)>;

/// The local path of `model`: a path is returned as it is, and `hf:OWNER/REPO[/FILE]` is found in
/// the Hugging Face cache or downloaded into it, with its external data. A cached model is used
/// without asking the hub for a newer one. Any number of threads and processes may call this at
/// once. Throws `plait::Error`, or what `progress` throws.
std::filesystem::path resolve(const std::string& model, const Progress& progress = {});

}  // namespace plait::hub
