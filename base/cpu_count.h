#pragma once

#include <filesystem>
#include <vector>

namespace plait::base {

/// How many threads of arithmetic this process can keep busy: the physical cores among `cpus`,
/// within the CPU quota of its cgroup and of those above it. `root` holds /sys and /proc.
int usable_cores(const std::vector<int>& cpus, const std::filesystem::path& root);

/// The same, for the calling thread's affinity mask on this machine.
int usable_cores();

}  // namespace plait::base
