#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plait/export.h"
#include "runtime/hub/text_files.h"

// Which files a model's name stands for, and whether they load. The library exports these for the
// Python package and the execution provider alone. All throw `Error`.
namespace plait::core {

/// As `hub::pin`, `hub::locate`, `hub::generator_files` and `hub::find_text_file`.
PLAIT_API std::string pin_model(const std::string& model);
PLAIT_API hub::ModelPlace locate_model(const std::string& model);
PLAIT_API std::vector<std::filesystem::path> generator_files(const hub::ModelPlace& place,
                                                             const hub::Progress& progress);
PLAIT_API std::optional<std::filesystem::path> find_text_file(const hub::ModelPlace& place,
                                                              const std::string& name,
                                                              const hub::Progress& progress);

/// As `onnx::files_of_model`, after any download.
PLAIT_API std::vector<std::filesystem::path> model_files(const std::string& model,
                                                         const hub::Progress& progress);

/// Of the content of an ONNX file and its external data.
PLAIT_API std::string model_checksum(const std::filesystem::path& file);

/// Throws unless the content of an ONNX file can be imported.
PLAIT_API void check_import(std::string_view model);

}  // namespace plait::core
