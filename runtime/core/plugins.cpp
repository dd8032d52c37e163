#include "runtime/core/plugins.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>

#include "runtime/core/status.h"

namespace plait::core {
namespace {

namespace fs = std::filesystem;
using ir::Code;
using ir::fail;

constexpr std::string_view kPrefix = "libplait_";

/// The folder of the library or the program that this code is linked into.
fs::path own_folder() {
  Dl_info info{};
  link_map* module = nullptr;
  dladdr1(&host(), &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  const bool in_library = module != nullptr && *module->l_name != '\0';
  std::error_code ignored;
  return fs::canonical(in_library ? module->l_name : "/proc/self/exe", ignored).parent_path();
}

PlaitPlugin open_library(const fs::path& file) {
  // Never closed: threads and exit handlers of the plugin's own libraries may outlive any owner.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(Code::unavailable, dlerror());
  const auto entry = reinterpret_cast<decltype(&plait_plugin)>(dlsym(library, "plait_plugin"));
  const PlaitPlugin* given = entry != nullptr ? entry(&host()) : nullptr;
  if (given == nullptr) fail(Code::unavailable, "it is not a Plait plugin");
  if (given->abi_version != PLAIT_ABI_VERSION) {
    fail(Code::unavailable, "it was built for plugin ABI ", given->abi_version,
         ", and this runtime has ABI ", PLAIT_ABI_VERSION);
  }
  PlaitPlugin plugin{};
  std::memcpy(&plugin, given, std::min(given->size, sizeof(PlaitPlugin)));
  if (!plugin.list_devices || !plugin.open_device || !plugin.release_device || !plugin.claim ||
      !plugin.compile || !plugin.release_program || !plugin.create_stream ||
      !plugin.release_stream || !plugin.submit) {
    fail(Code::unavailable, "it lacks a function that every plugin must have");
  }
  return plugin;
}

}  // namespace

std::vector<fs::path> Plugins::default_folders() {
  std::vector<fs::path> folders;
  const char* variable = secure_getenv("PLAIT_PLUGIN_PATH");
  std::istringstream list(variable != nullptr ? variable : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  const fs::path own = own_folder();
  folders.push_back(own.filename() == "bin" ? own.parent_path() / "lib/plait" : own / "plait");
  return folders;
}

Plugins::Plugins(const std::vector<fs::path>& folders) : folders_(folders) {
  std::map<std::string, fs::path> files;
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
      const std::string stem = file.stem();
      if (stem.starts_with(kPrefix) && file.extension() == ".so") {
        files.try_emplace(stem.substr(kPrefix.size()), file);
      }
    }
  }
  for (const auto& [name, file] : files) {
    try {
      load(file);
    } catch (const ir::Fault& fault) {
      entries_.push_back(
          {{name, ir::str("cannot load ", file.string(), ": ", fault.what()), false}});
    }
  }
  std::ranges::stable_sort(entries_, std::greater(), &Entry::preference);
}

void Plugins::load(const fs::path& file) {
  const PlaitPlugin plugin = open_library(file);
  std::vector<Entry> found;
  const auto add = [](void* context, const char* name, const char* description,
                      std::int32_t available, std::int32_t preference) noexcept {
    static_cast<std::vector<Entry>*>(context)->push_back(
        {{name, description, available != 0}, preference});
  };
  call(plugin.list_devices, {.context = &found, .add = add});
  for (Entry& entry : found) {
    entry.plugin = plugin;
    entries_.push_back(std::move(entry));
  }
}

std::vector<DeviceInfo> Plugins::devices() const {
  std::vector<DeviceInfo> devices;
  devices.reserve(entries_.size());
  for (const Entry& entry : entries_) devices.push_back(entry.info);
  return devices;
}

const Plugins::Entry* Plugins::find(const std::string& name) const {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    if (name == "auto") return entry.info.available && entry.preference > 0;
    return entry.info.name == name || entry.info.name == name + ":0";
  });
  return found == entries_.end() ? nullptr : &*found;
}

std::shared_ptr<const Device> Plugins::open(const std::string& name) const {
  const Entry* entry = find(name);
  if (entry == nullptr) {
    std::vector<std::string> names;
    for (const Entry& other : entries_) {
      names.push_back(other.info.name +
                      (other.info.available ? "" : " (" + other.info.description + ")"));
    }
    if (!names.empty())
      fail(Code::not_found, "there is no device '", name, "'; the devices are ", names);
    for (const fs::path& folder : folders_) names.push_back(folder);
    fail(Code::not_found, "there is no device '", name, "': no plugin is in ", names,
         "; name their folder in PLAIT_PLUGIN_PATH");
  }
  if (!entry->info.available) {
    fail(Code::unavailable, "device '", name, "' is unavailable: ", entry->info.description);
  }
  return std::make_shared<const Device>(entry->plugin, entry->info.name);
}

std::string Plugins::fallback_for(const std::string& device) const {
  if (device == kReferenceDevice) return {};
  for (const char* name : {"cpu", kReferenceDevice}) {
    const Entry* entry = find(name);
    if (name != device && entry != nullptr && entry->info.available) return name;
  }
  return {};
}

}  // namespace plait::core
