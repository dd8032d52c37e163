#include "runtime/hub/text_files.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "runtime/hub/model_name.h"

namespace plait::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTokenizer = "tokenizer.json";
constexpr std::array kUsual{
    "tokenizer_config.json",     "special_tokens_map.json", "config.json",
    "generation_config.json",    "chat_template.jinja",     "config_sentence_transformers.json",
    "sentence_bert_config.json", "1_Pooling/config.json"};
/// Early versions of sentence-transformers named its settings after the architecture.
constexpr std::array kArchitectures{"bert",   "roberta",     "distilbert", "camembert",
                                    "albert", "xlm-roberta", "xlnet"};

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

class Gatherer {
 public:
  Gatherer(const ModelPlace& place, const Progress& progress)
      : place_(place), progress_(progress) {}

  TextFile add(const fs::path& relative) {
    TextFile file{.name = relative.lexically_normal()};
    const auto known = std::ranges::find(files, file.name, &TextFile::name);
    if (known != files.end()) return *known;
    try {
      // Each further question would wait as long for a hub that does not answer.
      if (!outage_) file.path = find_text_file(place_, file.name, progress_);
      file.error = outage_;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) throw;
      if (error.code() == ErrorCode::unavailable) outage_ = error;
      file.error = error;
    }
    return files.emplace_back(std::move(file));
  }

  /// An entry of modules.json.
  void add_module(const std::string& type, const fs::path& folder) {
    const bool has_weights = type.ends_with(".Dense") || type.ends_with(".LayerNorm");
    if (has_weights || type.ends_with(".Pooling")) add(folder / "config.json");
    if (has_weights) add(folder / "model.safetensors");
    if (!type.ends_with(".Transformer")) return;
    for (const std::string architecture : kArchitectures) {
      if (add(folder / ("sentence_" + architecture + "_config.json")).path) return;
    }
  }

  std::vector<TextFile> files;

 private:
  const ModelPlace& place_;
  const Progress& progress_;
  std::optional<Error> outage_;
};

}  // namespace

std::optional<fs::path> onnx_file_in(const fs::path& folder) {
  for (const char* name : {"onnx/model.onnx", "model.onnx"}) {
    if (is_there(folder / name)) return folder / name;
  }
  return std::nullopt;
}

ModelPlace locate(const std::string& model) {
  if (const auto name = parse_model_name(model)) return {name->repository, pin(model), {}};
  std::error_code error;
  fs::path file = fs::absolute(resolve(model), error);
  if (!fs::exists(file, error)) throw Error(ErrorCode::not_found, "there is no '" + model + "'");
  if (fs::is_directory(file, error)) {
    file = onnx_file_in(file).value_or("");
    if (file.empty()) {
      throw Error(ErrorCode::not_found,
                  "'" + model + "' has neither onnx/model.onnx nor model.onnx");
    }
  }
  fs::path folder = file.parent_path();
  if (folder.filename() == "onnx" && !is_there(folder / kTokenizer)) folder = folder.parent_path();
  const fs::path real = fs::canonical(folder, error);
  if (error) throw Error(ErrorCode::not_found, "cannot open '" + model + "': " + error.message());
  return {folder, real / file.lexically_relative(folder), real};
}

std::optional<fs::path> find_text_file(const ModelPlace& place, const std::string& name,
                                       const Progress& progress) {
  if (place.folder.empty()) return find_file(place.onnx, name, progress);
  if (!is_plain_path(name)) {
    throw Error(ErrorCode::invalid_model, "'" + name + "' lies outside '" + place.label + "'");
  }
  return is_there(place.folder / name) ? std::optional(place.folder / name) : std::nullopt;
}

std::vector<TextFile> text_files(const ModelPlace& place, const Progress& progress) {
  Gatherer gatherer(place, progress);
  if (const TextFile tokenizer = gatherer.add(kTokenizer); !tokenizer.path && !tokenizer.error)
    return {};
  for (const char* name : kUsual) gatherer.add(name);
  std::error_code ignored;
  if (const auto path = gatherer.add("modules.json").path;
      path && fs::is_regular_file(*path, ignored)) {
    // Whoever uses the file reports its damage.
    for (const auto& module : nlohmann::json::parse(std::ifstream(*path), nullptr, false)) {
      const auto type = module.find("type");
      const auto folder = module.find("path");
      if (type != module.end() && folder != module.end() && type->is_string() &&
          folder->is_string())
        gatherer.add_module(type->get<std::string>(), folder->get<std::string>());
    }
  }
  return std::move(gatherer.files);
}

}  // namespace plait::hub
