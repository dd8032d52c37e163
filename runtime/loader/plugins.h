#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plait/core.h"
#include "runtime/loader/device.h"

namespace plait::core {

/// The plugins that were found, and their devices. A plugin is asked for its devices only when one
/// of them may be meant, since that starts its driver. Any thread may use it, and copies share the
/// devices that are open.
class Plugins {
 public:
  /// Finds every libplait_*.so in `folders`; of two with one name, the first. A plugin that does
  /// not load becomes an unavailable device that says why.
  explicit Plugins(const std::vector<std::filesystem::path>& folders = default_folders());

  /// Those of PLAIT_PLUGIN_PATH, then the runtime's own.
  static std::vector<std::filesystem::path> default_folders();

  std::vector<DeviceInfo> devices() const;

  /// Opens a device by its name, or "auto". Throws if it is unknown or unavailable.
  std::shared_ptr<const Device> open(const std::string& name) const;

  /// The same for names with commas between them.
  std::vector<std::shared_ptr<const Device>> open_all(const std::string& names) const;

  /// The name of the device that takes what `device` declines; empty if there is none.
  std::string fallback_for(const std::string& device) const;

  struct Library {
    std::string file;
    PlaitPlugin plugin{};
    /// Why it did not load, or empty.
    std::string error;
  };

  /// Loads every plugin, and asks none for its devices.
  std::vector<Library> libraries() const;

  /// For errors: a line for each folder that is not there, each after a line break.
  std::string missing_folders() const;

  /// The description of a device that exists, and the file of its plugin.
  std::pair<std::string, std::filesystem::path> origin_of(const std::string& device) const;

 private:
  struct Entry {
    DeviceInfo info;
    int preference = 0;
    PlaitPlugin plugin{};
    std::filesystem::path file{};
  };

  struct Known;

  /// `choosing` is as in `PlaitListDevicesArgs`.
  std::vector<Entry> entries_of(const std::string& plugin, bool choosing) const;
  /// The most preferred first.
  std::vector<Entry> entries(bool choosing) const;
  std::optional<Entry> find(const std::string& name) const;

  std::vector<std::filesystem::path> folders_;
  /// By the plugin's name.
  std::map<std::string, std::filesystem::path> files_;
  std::shared_ptr<Known> known_;
};

}  // namespace plait::core
