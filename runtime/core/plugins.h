#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "plait/core.h"
#include "runtime/core/device.h"

namespace plait::core {

/// The plugins that were found, and their devices. Immutable once made.
class Plugins {
 public:
  /// Loads every libplait_*.so in `folders`; of two with one name, the first. A plugin that does
  /// not load becomes an unavailable device that says why.
  explicit Plugins(const std::vector<std::filesystem::path>& folders = default_folders());

  /// Those of PLAIT_PLUGIN_PATH, then the runtime's own.
  static std::vector<std::filesystem::path> default_folders();

  std::vector<DeviceInfo> devices() const;

  /// Opens a device by its name, or "auto". Throws if it is unknown or unavailable.
  std::shared_ptr<const Device> open(const std::string& name) const;

  /// The name of the device that takes what `device` declines; empty if there is none.
  std::string fallback_for(const std::string& device) const;

 private:
  struct Entry {
    DeviceInfo info;
    int preference = 0;
    PlaitPlugin plugin{};
  };

  void load(const std::filesystem::path& file);
  const Entry* find(const std::string& name) const;

  std::vector<std::filesystem::path> folders_;
  /// The most preferred first.
  std::vector<Entry> entries_;
};

}  // namespace plait::core
