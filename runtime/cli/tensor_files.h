#pragma once

#include <filesystem>
#include <string_view>

#include "plait/tensor.h"

namespace plait::cli {

// These throw `plait::Error`, with the file's name.

Tensor read_tensor(const std::filesystem::path& file);

/// Where the tensor `name` is kept: `folder`/`name`.npy, with '/' written "%2F" and '%' "%25", so
/// that no name leaves the folder and no two share a file.
std::filesystem::path tensor_file(const std::filesystem::path& folder, std::string_view name);

/// Writes each tensor to its `tensor_file`, creating the folder.
void write_tensors(const Tensors& tensors, const std::filesystem::path& folder);

}  // namespace plait::cli
