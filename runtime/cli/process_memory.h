#pragma once

#include <cstdint>
#include <fstream>
#include <string>

namespace plait::cli {

/// A size from /proc/self/status, where mapped files count as resident; 0 if Linux does not say.
inline std::int64_t status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoll(line.substr(key.size())) * 1024;
  }
  return 0;
}

inline std::int64_t resident_memory() { return status_bytes("VmRSS:"); }
inline std::int64_t peak_memory() { return status_bytes("VmHWM:"); }

/// Lets the peak start again from the present, where the kernel allows it.
inline void reset_peak_memory() { std::ofstream("/proc/self/clear_refs") << "5"; }

}  // namespace plait::cli
