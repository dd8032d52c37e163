#include "runtime/loader/plugins.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>

#include "runtime/loader/kernel_plugin.h"
#include "runtime/loader/library_file.h"
#include "runtime/process/budget.h"
#include "runtime/process/process.h"
#include "runtime/process/status.h"

namespace plait::core {
namespace {

namespace fs = std::filesystem;
using base::Code;
using base::fail;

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

void check_functions(const PlaitPlugin& plugin) {
  std::vector<std::string_view> missing;
  const auto need = [&](auto function, std::string_view name) {
    if (function == nullptr) missing.push_back(name);
  };
  need(plugin.list_devices, "list_devices");
  need(plugin.open_device, "open_device");
  need(plugin.release_device, "release_device");
  need(plugin.claim, "claim");
  need(plugin.compile, "compile");
  need(plugin.release_program, "release_program");
  need(plugin.create_stream, "create_stream");
  need(plugin.release_stream, "release_stream");
  need(plugin.submit, "submit");
  if (!missing.empty()) fail(Code::unavailable, "it lacks ", missing, ", which a plugin must have");
}

PlaitPlugin open_library(const fs::path& file) {
  check_library_file(file);
  // Never closed: threads and exit handlers of the plugin's own libraries may outlive any owner.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(Code::unavailable, dlerror());
  const auto entry = reinterpret_cast<decltype(&plait_plugin)>(dlsym(library, "plait_plugin"));
  if (entry == nullptr)
    fail(Code::unavailable, "it is not a Plait plugin: it exports no plait_plugin");
  const PlaitPlugin* given = guarded([&] { return entry(&host()); });
  if (given == nullptr) fail(Code::unavailable, "its plait_plugin returned no table");
  if (!PLAIT_HAS(PlaitPlugin, given, abi_version))
    fail(Code::unavailable, "its table gives its size as ", given->size, " bytes");
  if (given->abi_version != PLAIT_ABI_VERSION) {
    fail(Code::unavailable, "it was built for plugin ABI ", given->abi_version,
         ", and this runtime has ABI ", PLAIT_ABI_VERSION);
  }
  PlaitPlugin plugin{};
  // Half of a pointer is none.
  const std::size_t size = given->size / sizeof(void*) * sizeof(void*);
  std::memcpy(&plugin, given, std::min(size, sizeof plugin));
  supply_executor(plugin);
  check_functions(plugin);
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

/// The lock is never held across a plugin's call, which may take long.
struct Plugins::Known {
  template <class Map, class Make>
  auto find_or(Map& map, const typename Map::key_type& key, const Make& make) {
    const LoadScope loading;
    std::unique_lock lock(mutex);
    if (const auto found = map.find(key); found != map.end()) return found->second;
    lock.unlock();
    const auto made = make();
    lock.lock();
    return map.try_emplace(key, made).first->second;
  }

  std::mutex mutex;
  std::map<std::pair<std::string, bool>, std::vector<Entry>> entries;
  std::map<std::string, std::shared_ptr<const Device>> open;
  std::map<std::string, Library> libraries;
};

Plugins::Plugins(const std::vector<fs::path>& folders)
    : folders_(folders), known_(std::make_shared<Known>()) {
  read_memory_limit();
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
      const std::string stem = file.stem();
      if (stem.starts_with(kPrefix) && file.extension() == ".so") {
        files_.try_emplace(stem.substr(kPrefix.size()), file);
      }
    }
  }
}

std::vector<Plugins::Entry> Plugins::entries_of(const std::string& plugin, bool choosing) const {
  const fs::path& file = files_.at(plugin);
  const auto add = [](void* context, const char* name, const char* description,
                      std::int32_t available, std::int32_t preference) noexcept {
    static_cast<std::vector<Entry>*>(context)->push_back(
        {{name != nullptr ? name : "", description != nullptr ? description : "", available != 0},
         preference});
  };
  return known_->find_or(known_->entries, {plugin, choosing}, [&] {
    std::vector<Entry> found;
    try {
      const PlaitPlugin functions = open_library(file);
      call(functions.list_devices, {.next = kernel_chain(functions),
                                    .context = &found,
                                    .add = add,
                                    .choosing = choosing ? 1 : 0});
      for (Entry& entry : found) {
        if (entry.info.name.empty()) fail(Code::unavailable, "it lists a device without a name");
        entry.plugin = functions;
        entry.file = file;
      }
    } catch (const base::Fault& fault) {
      found = {{{plugin, base::str("cannot load ", file.string(), ": ", fault.what()), false}}};
    }
    return found;
  });
}

std::vector<Plugins::Entry> Plugins::entries(bool choosing) const {
  std::vector<Entry> all;
  for (const auto& [plugin, file] : files_)
    std::ranges::move(entries_of(plugin, choosing), std::back_inserter(all));
  std::ranges::stable_sort(all, std::greater(), &Entry::preference);
  return all;
}

std::vector<DeviceInfo> Plugins::devices() const {
  std::vector<DeviceInfo> devices;
  for (const Entry& entry : entries(false)) devices.push_back(entry.info);
  return devices;
}

std::optional<Plugins::Entry> Plugins::find(const std::string& name) const {
  const std::string plugin = name.substr(0, name.find(':'));
  for (Entry& entry :
       files_.contains(plugin) ? entries_of(plugin, false) : entries(name == "auto")) {
    const auto& [known, description, available] = entry.info;
    if (name == "auto" ? available && entry.preference > 0
                       : known == name || known == name + ":0" || (known == plugin && !available)) {
      return std::move(entry);
    }
  }
  return std::nullopt;
}

std::shared_ptr<const Device> Plugins::open(const std::string& name) const {
  const std::optional<Entry> entry = find(name);
  if (!entry) {
    std::vector<std::string> names;
    for (const DeviceInfo& other : devices()) {
      names.push_back(other.name + (other.available ? "" : " (" + other.description + ")"));
    }
    if (!names.empty())
      fail(Code::not_found, "there is no device '", name, "'; the devices are ", names,
           missing_folders());
    for (const fs::path& folder : folders_) names.push_back(folder);
    fail(Code::not_found, "there is no device '", name, "': no plugin is in ", names,
         "; name their folder in PLAIT_PLUGIN_PATH");
  }
  if (!entry->info.available) {
    fail(Code::unavailable, "device '", name, "' is unavailable: ", entry->info.description);
  }
  return known_->find_or(known_->open, entry->info.name, [&] {
    return std::make_shared<const Device>(entry->plugin, entry->info.name);
  });
}

std::vector<std::shared_ptr<const Device>> Plugins::open_all(const std::string& names) const {
  std::vector<std::shared_ptr<const Device>> devices;
  std::istringstream list(names + ",");
  for (std::string name; std::getline(list, name, ',');) {
    std::shared_ptr<const Device> device = open(name);
    if (std::ranges::count(devices, device) > 0)
      fail(Code::invalid_argument, "'", names, "' names ", device->name(), " twice");
    devices.push_back(std::move(device));
  }
  return devices;
}

std::vector<Plugins::Library> Plugins::libraries() const {
  std::vector<Library> all;
  for (const auto& entry : files_) {
    all.push_back(known_->find_or(known_->libraries, entry.first, [&]() -> Library {
      try {
        return {entry.second, open_library(entry.second)};
      } catch (const base::Fault& fault) {
        return {entry.second, {}, fault.what()};
      }
    }));
  }
  return all;
}

std::string Plugins::missing_folders() const {
  std::string text;
  for (const fs::path& folder : folders_) {
    if (std::error_code ignored; !fs::is_directory(folder, ignored))
      text += base::str("\n  (the folder of plugins ", folder.string(), " does not exist)");
  }
  return text;
}

std::pair<std::string, fs::path> Plugins::origin_of(const std::string& device) const {
  const std::optional<Entry> entry = find(device);
  if (!entry) fail(Code::not_found, "there is no device '", device, "'");
  return {entry->info.description, entry->file};
}

std::string Plugins::fallback_for(const std::string& device) const {
  if (device == kReferenceDevice) return {};
  for (const char* name : {"cpu", kReferenceDevice}) {
    if (name == device || !files_.contains(name)) continue;
    if (const auto entry = find(name); entry && entry->info.available) return name;
  }
  return {};
}

}  // namespace plait::core
