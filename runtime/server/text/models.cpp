#include "runtime/server/text/models.h"

#include <algorithm>
#include <string_view>

#include "base/fault.h"
#include "graph/onnx/files/model_files.h"
#include "graph/onnx/proto/messages.h"
#include "runtime/hub/model_name.h"

namespace plait::server {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool has_tokenizer(const fs::path& folder) { return is_file(folder / "tokenizer.json"); }

bool is_decoder(const fs::path& file) try {
  const onnx::ModelFiles files(file);
  const onnx::ModelMessage model = onnx::parse_model(files.image()->bytes());
  const auto has_input = [&](std::string_view part) {
    return std::ranges::any_of(model.graph.inputs, [&](const onnx::ValueMessage& input) {
      return input.name.find(part) != std::string_view::npos;
    });
  };
  return has_input("input_ids") && has_input("past_key_values") && !has_input("encoder");
} catch (const base::Fault&) {
  // Loading it reports the damage.
  return false;
}

std::string checksum_of(const fs::path& file) try {
  return onnx::model_checksum(file);
} catch (const base::Fault&) {
  // Loading it reports the damage.
  return {};
}

}  // namespace

std::string text_model_file(const std::string& model) {
  for (const char* name : {"onnx/model.onnx", "model.onnx"}) {
    if (const fs::path file = fs::path(model) / name; has_tokenizer(model) && is_file(file)) {
      return file;
    }
  }
  return model;
}

std::optional<TextModel> as_text_model(const std::string& name, const std::string& model,
                                       const fs::path& file) {
  if (hub::parse_model_name(model)) return TextModel{name, model, is_decoder(file)};
  const fs::path folder = file.parent_path();
  const bool is_beside =
      has_tokenizer(folder) || (folder.filename() == "onnx" && has_tokenizer(folder.parent_path()));
  if (!is_beside || !is_file(file)) return std::nullopt;
  return TextModel{name, file, is_decoder(file), checksum_of(file)};
}

}  // namespace plait::server
