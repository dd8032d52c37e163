#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>
#include <set>
#include <string>

namespace plait::base {
namespace {

namespace fs = std::filesystem;

constexpr double kNoLimit = std::numeric_limits<double>::infinity();
constexpr int kMostCpus = 16 * CPU_SETSIZE;
using CpuMask = std::array<cpu_set_t, kMostCpus / CPU_SETSIZE>;

int physical_cores(const std::vector<int>& cpus, const fs::path& root) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string name = "cpu" + std::to_string(cpu);
    std::string siblings = name;
    std::ifstream(root / "sys/devices/system/cpu" / name / "topology/thread_siblings_list") >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

/// In cores, from the files of cgroup v2 or v1. No limit reads as "max" or -1.
double quota_of(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kNoLimit;
}

/// In bytes, likewise.
double memory_limit_of(const fs::path& group) {
  double lowest = kNoLimit;
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (double bytes = 0; std::ifstream(group / file) >> bytes) lowest = std::min(lowest, bytes);
  }
  return lowest;
}

double cgroup_limit(const fs::path& root, const std::string& controller,
                    double (*limit_of)(const fs::path&)) {
  double lowest = kNoLimit;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, and v2 names no controller.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller);
    lowest = std::min(lowest, limit_of(group));
    for (const fs::path& part : fs::path(path).relative_path()) {
      lowest = std::min(lowest, limit_of(group /= part));
    }
  }
  return lowest;
}

}  // namespace

int usable_cores(const std::vector<int>& cpus, const fs::path& root) {
  const double cores =
      std::min<double>(physical_cores(cpus, root), std::round(cgroup_limit(root, "cpu", quota_of)));
  return std::max(static_cast<int>(cores), 1);
}

std::size_t usable_memory(const fs::path& root) {
  const double machine =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return static_cast<std::size_t>(std::min(machine, cgroup_limit(root, "memory", memory_limit_of)));
}

std::vector<int> allowed_cpus() {
  CpuMask mask{};
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    for (int cpu = 0; cpu < kMostCpus; ++cpu) {
      if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(cpu);
    }
  }
  return cpus;
}

void allow_cpus(const std::vector<int>& cpus) {
  CpuMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof(mask), mask.data());
  sched_setaffinity(0, sizeof(mask), mask.data());
}

}  // namespace plait::base
