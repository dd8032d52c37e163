#include "base/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <set>
#include <string>

namespace plait::base {
namespace {

namespace fs = std::filesystem;

constexpr double kNoQuota = std::numeric_limits<double>::infinity();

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
  return quota > 0 && period > 0 ? quota / period : kNoQuota;
}

double cgroup_quota(const fs::path& root) {
  double lowest = kNoQuota;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, and v2 names no controller.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    lowest = std::min(lowest, quota_of(group));
    for (const fs::path& part : fs::path(path).relative_path()) {
      lowest = std::min(lowest, quota_of(group /= part));
    }
  }
  return lowest;
}

}  // namespace

int usable_cores(const std::vector<int>& cpus, const fs::path& root) {
  const double cores = std::min<double>(physical_cores(cpus, root), std::round(cgroup_quota(root)));
  return std::max(static_cast<int>(cores), 1);
}

int usable_cores() {
  constexpr int kMostCpus = 16 * CPU_SETSIZE;
  std::vector<cpu_set_t> mask(kMostCpus / CPU_SETSIZE);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  std::vector<int> cpus;
  if (sched_getaffinity(0, bytes, mask.data()) == 0) {
    for (int cpu = 0; cpu < kMostCpus; ++cpu) {
      if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(cpu);
    }
  }
  return usable_cores(cpus, "/");
}

}  // namespace plait::base
