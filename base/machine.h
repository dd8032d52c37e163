// How much of the machine this process may use.
#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

namespace plait::base {

/// The CPUs of the calling thread's affinity mask, in rising order.
std::vector<int> allowed_cpus();
/// Sets that mask, if the system lets it.
void allow_cpus(const std::vector<int>& cpus);

/// How many threads of arithmetic this process can keep busy: the physical cores among `cpus`,
/// within the CPU quota of its cgroup and of those above it. `root` holds /sys and /proc.
int usable_cores(const std::vector<int>& cpus, const std::filesystem::path& root = "/");

/// The machine's bytes of memory, or the tightest limit of the process's cgroup and those above it.
std::size_t usable_memory(const std::filesystem::path& root = "/");

}  // namespace plait::base
