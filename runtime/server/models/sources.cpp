#include "runtime/server/models/sources.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "graph/onnx/files/model_files.h"
#include "runtime/hub/model_name.h"
#include "runtime/hub/text_files.h"
#include "runtime/server/log.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kConfig = "config.pbtxt";

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_there(const fs::path& path) { return !base::file_stamp(path).empty(); }

/// In order, and without hidden ones.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().native().starts_with('.')) entries.push_back(entry->path());
  }
  if (error) fail(Status::not_found, "cannot list ", quote(folder.native()), ": ", error.message());
  std::ranges::sort(entries);
  return entries;
}

std::map<std::int64_t, fs::path> version_folders(const fs::path& model) {
  std::map<std::int64_t, fs::path> folders;
  for (const fs::path& entry : entries_of(model)) {
    const std::string name = entry.filename();
    const std::int64_t number = parse_number<std::int64_t>(name).value_or(-1);
    if (number >= 0 && std::to_string(number) == name && is_folder(entry)) folders[number] = entry;
  }
  return folders;
}

fs::path model_file(const fs::path& version, const ModelConfig& config) {
  const fs::path usual = version / (config.file.empty() ? "model.onnx" : config.file);
  // Triton keeps a model with external data in a folder of that name.
  if (is_there(usual)) return is_folder(usual) ? usual / "model.onnx" : usual;
  if (const auto file = hub::onnx_file_in(version); file && config.file.empty()) return *file;
  // OpenVINO Model Server takes any name.
  std::vector<fs::path> files = entries_of(version);
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".onnx"; });
  if (files.size() == 1 && config.file.empty()) return files[0];
  fail(Status::not_found, "there is no ", quote(usual.native()));
}

std::string default_name(const std::string& model) {
  if (const auto name = hub::parse_model_name(model)) return fs::path(name->repository).filename();
  fs::path path = fs::absolute(model).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (is_folder(path)) return path.filename();
  if (path.stem() != "model") return path.stem();
  for (path = path.parent_path(); path.has_filename(); path = path.parent_path()) {
    const std::string name = path.filename();
    if (name != "onnx" && !parse_number<std::int64_t>(name)) return name;
  }
  return "model";
}

bool is_good_name(const std::string& name) {
  return !name.empty() && name.find('/') == std::string::npos && as_utf8(name) == name;
}

/// Whether it is one model's folder, and not a folder of models.
bool holds_versions(const fs::path& folder) {
  return is_there(folder / kConfig) ||
         std::ranges::any_of(version_folders(folder), [](const auto& version) {
           return version_folders(version.second).empty();
         });
}

/// Whether it is laid out as on the hub.
bool is_text_folder(const fs::path& folder) {
  return is_there(folder / "tokenizer.json") && hub::onnx_file_in(folder);
}

/// With the other graphs of an encoder-decoder, there or not.
std::string stamp_of(const fs::path& file) {
  std::string stamp = onnx::model_stamp(file);
  if (const auto others = hub::encoder_decoder_files(file)) {
    stamp += onnx::model_stamp(others->encoder);
    if (others->first_step != file) stamp += onnx::model_stamp(others->first_step);
  }
  return stamp;
}

Inventory::Version local_version(const fs::path& file) {
  Inventory::Version version{file, stamp_of(file)};
  // Loading it reports that.
  if (!is_there(file)) return version;
  for (const hub::TextFile& each : hub::text_files(hub::locate(file))) {
    version.text_source = file;
    if (each.path) version.stamp += base::file_stamp(*each.path);
  }
  return version;
}

std::vector<std::string> lines_of(std::string text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);)
    lines.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  return lines;
}

/// Returns a stamp of the files.
std::string read_labels(const fs::path& folder, ModelConfig& config) {
  std::string stamp;
  for (ConfigTensor& output : config.outputs) {
    if (output.label_file.empty()) continue;
    stamp += base::file_stamp(folder / output.label_file);
    try {
      const std::string text = read_file(folder / output.label_file);
      if (as_utf8(text) != text || text.find('\0') != text.npos)
        fail(Status::invalid, quote(output.label_file), " is not text in UTF-8");
      output.labels.names = lines_of(text);
    } catch (const Failure& failure) {
      output.labels.fault = failure.what();
    }
  }
  return stamp;
}

}  // namespace

bool is_decoder(const fs::path& file) {
  return hub::has_input(file, "past_key_values") && hub::has_input(file, "input_ids") &&
         (hub::encoder_decoder_files(file) || !hub::has_input(file, "encoder"));
}

std::string read_file(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream || is_folder(file)) fail(Status::not_found, "cannot read ", quote(file.native()));
  std::ostringstream content;
  content << stream.rdbuf();
  return content.str();
}

Inventory take_inventory(const Place& where) {
  const fs::path& place = where.path;
  if (!is_there(place)) fail(Status::not_found, "there is no ", quote(place.native()));
  if (!where.pinned.empty())
    return {.versions = {{1, {place, stamp_of(place), where.has_text ? where.pinned : ""}}}};
  if (!is_folder(place)) return {.versions = {{1, local_version(place)}}};
  if (is_text_folder(place) && version_folders(place).empty())
    return {.versions = {{1, local_version(hub::locate(place).onnx)}}};

  Inventory inventory;
  const std::string text = is_there(place / kConfig) ? read_file(place / kConfig) : "";
  try {
    inventory.config = parse_config(text);
  } catch (const Failure& failure) {
    fail(failure.status(), kConfig, ": ", failure.what());
  }
  const std::string labels = read_labels(place, inventory.config);
  const ModelConfig& config = inventory.config;
  auto folders = version_folders(place);
  if (folders.empty()) {
    fail(Status::not_found, quote(place.native()), " has no version, such as 1/model.onnx");
  }
  for (const std::int64_t wanted : config.versions) {
    if (!folders.contains(wanted)) {
      fail(Status::not_found, "its version_policy names version ", wanted, ", which has no folder");
    }
  }
  while (config.latest > 0 && std::ssize(folders) > config.latest) folders.erase(folders.begin());
  for (const auto& [number, folder] : folders) {
    if (!config.versions.empty() && std::ranges::count(config.versions, number) == 0) continue;
    Inventory::Version& version = inventory.versions[number] =
        local_version(model_file(folder, config));
    version.stamp += text + labels;
    version.is_numbered = true;
  }
  return inventory;
}

Sources::Sources(const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    const std::size_t equals = is_there(argument) ? std::string::npos : argument.find('=');
    const bool is_named = equals != std::string::npos;
    const std::string model = is_named ? argument.substr(equals + 1) : argument;
    if (model.empty()) fail(Status::invalid, quote(argument), " is not of the form [NAME=]MODEL");
    if (!is_named && is_folder(model) && !is_text_folder(model) && !holds_versions(model)) {
      folders_.push_back(fs::absolute(model));
      continue;
    }
    const std::string name = is_named ? argument.substr(0, equals) : default_name(model);
    if (!is_good_name(name)) {
      fail(Status::invalid, quote(name), " cannot name a model: it must be UTF-8, without a '/'");
    }
    std::string announced;
    const auto announce = [&](const std::string& file, std::int64_t, std::int64_t total) {
      if (std::exchange(announced, file) == file) return;
      log("info", "downloading", {{"model", name}, {"file", file}, {"bytes", total}});
    };
    if (named_.contains(name)) {
      fail(Status::invalid, "two models are called ", quote(name), ": name them with NAME=MODEL");
    }
    if (!hub::parse_model_name(model)) {
      named_[name] = {fs::absolute(hub::resolve(model))};
      continue;
    }
    const hub::ModelPlace on_hub = hub::locate(model);
    const Place& place = named_[name] = {fs::absolute(hub::resolve(on_hub.onnx, announce)),
                                         on_hub.onnx, !hub::text_files(on_hub, announce).empty()};
    if (place.has_text && is_decoder(place.path)) hub::generator_files(on_hub, announce);
  }
}

std::map<std::string, Place> Sources::list() const {
  std::map<std::string, Place> places = named_;
  for (const fs::path& folder : folders_) {
    for (const fs::path& entry : entries_of(folder)) {
      const std::string name = entry.filename();
      if (!is_folder(entry) || !is_good_name(name) || name == "lost+found") continue;
      if (!places.emplace(name, Place{entry}).second) {
        fail(Status::invalid, "two models are called ", quote(name));
      }
    }
  }
  return places;
}

}  // namespace plait::server
