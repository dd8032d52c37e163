#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace plait::hub {

/// The files in which the ONNX file `model` says that it keeps weights, relative to its folder and
/// unchecked. Whether the model is well formed is left to the importer.
std::set<std::string> external_data_files(const std::filesystem::path& model);

}  // namespace plait::hub
