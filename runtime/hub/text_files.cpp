#include "runtime/hub/text_files.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/fault.h"
#include "graph/onnx/files/model_files.h"
#include "graph/onnx/proto/messages.h"
#include "runtime/hub/model_name.h"

namespace plait::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTokenizer = "tokenizer.json";
constexpr std::array kUsual{"tokenizer_config.json",
                            "special_tokens_map.json",
                            "config.json",
                            "generation_config.json",
                            "chat_template.jinja",
                            "config_sentence_transformers.json",
                            "sentence_bert_config.json",
                            "1_Pooling/config.json",
                            "preprocessor_config.json",
                            "additional_chat_templates/tool_use.jinja"};
/// Early versions of sentence-transformers named its settings after the architecture.
constexpr std::array kArchitectures{"bert",   "roberta",     "distilbert", "camembert",
                                    "albert", "xlm-roberta", "xlnet"};

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// In order of preference. The last two are there to be refused with their cause.
std::vector<std::string> default_files() {
  std::vector<std::string> files;
  for (const auto stem : {std::string_view("model"), kMergedDecoder, kDecoderWithPast, kDecoder}) {
    for (const char* folder : {"onnx/", ""}) files.push_back(folder + std::string(stem) + ".onnx");
  }
  return files;
}

Error no_cache(const std::string& label) {
  return {ErrorCode::invalid_model,
          "cannot generate with '" + label + "': it was exported without a KV cache, so it has " +
              "neither decoder_model_merged.onnx nor decoder_with_past_model.onnx; export it " +
              "with a --task that ends in -with-past, such as text2text-generation-with-past"};
}

/// The local path of an ONNX file in the folder of the model's own, if it is there.
std::optional<fs::path> find_beside(const ModelPlace& place, const std::string& name,
                                    const Progress& progress) {
  const fs::path whole = fs::path(place.onnx).replace_filename(name);
  const auto on_hub = parse_model_name(whole.native());
  const bool exists = on_hub ? !!find_file(place.onnx, on_hub->file, progress) : is_there(whole);
  return exists ? std::optional(resolve(whole, progress)) : std::nullopt;
}

/// The file that `place` names, or the decoder with a KV cache that was exported with it.
fs::path find_decoder(const ModelPlace& place, const Progress& progress) {
  const std::string name = fs::path(place.onnx).filename();
  const std::string_view stem = name.starts_with(kEncoder) ? kEncoder : kDecoder;
  if (!name.starts_with(stem) || encoder_decoder_files(name)) return resolve(place.onnx, progress);
  // A decoder-only model may have this name.
  if (stem == kDecoder) {
    if (fs::path file = resolve(place.onnx, progress); !has_input(file, "encoder")) return file;
  }
  for (const std::string_view other : {kMergedDecoder, kDecoderWithPast}) {
    const std::string beside = std::string(other) + name.substr(stem.size());
    if (const auto decoder = find_beside(place, beside, progress)) return *decoder;
  }
  throw no_cache(place.label);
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
  for (const std::string& name : default_files()) {
    if (is_there(folder / name)) return folder / name;
  }
  return std::nullopt;
}

ModelPlace locate(const std::string& model) {
  const auto lacks_cache = [](const fs::path& chosen) { return chosen.stem() == kDecoder; };
  if (const auto name = parse_model_name(model)) {
    const std::string pinned = pin_file(model, default_files());
    if (name->file.empty() && lacks_cache(pinned)) throw no_cache(name->repository);
    return {name->repository, pinned, {}};
  }
  std::error_code error;
  fs::path file = fs::absolute(resolve(model), error);
  if (!fs::exists(file, error)) throw Error(ErrorCode::not_found, "there is no '" + model + "'");
  if (fs::is_directory(file, error)) {
    file = onnx_file_in(file).value_or("");
    if (file.empty()) {
      throw Error(
          ErrorCode::not_found,
          "'" + model +
              "' has neither onnx/model.onnx nor model.onnx, nor the files of an encoder-decoder");
    }
    if (lacks_cache(file)) throw no_cache(model);
  }
  fs::path folder = file.parent_path();
  if (folder.filename() == "onnx" && !is_there(folder / kTokenizer)) folder = folder.parent_path();
  const fs::path real = fs::canonical(folder, error);
  if (error) throw Error(ErrorCode::not_found, "cannot open '" + model + "': " + error.message());
  return {folder, real / file.lexically_relative(folder), real};
}

bool has_input(const fs::path& file, std::string_view part) try {
  const onnx::ModelFiles files(file);
  const onnx::ModelMessage model = onnx::parse_model(files.image()->bytes());
  return std::ranges::any_of(model.graph.inputs, [&](const onnx::ValueMessage& input) {
    return input.name.find(part) != std::string_view::npos;
  });
} catch (const base::Fault&) {
  // Loading it reports the damage.
  return false;
}

std::vector<fs::path> generator_files(const ModelPlace& place, const Progress& progress) {
  std::vector<fs::path> files{find_decoder(place, progress)};
  const std::string decoder = files[0].filename();
  const auto others = encoder_decoder_files(decoder);
  if (!others || !has_input(files[0], "encoder")) return files;
  const auto add = [&](const std::string& name) {
    const auto file = find_beside(place, name, progress);
    if (!file) {
      throw Error(ErrorCode::not_found, "'" + place.label + "' has no " + name + ", which " +
                                            decoder + " needs beside it");
    }
    files.push_back(*file);
  };
  add(others->encoder);
  if (others->first_step != decoder) add(others->first_step);
  return files;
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
