#pragma once

#include <string>
#include <vector>

#include "plait/core.h"
#include "runtime/cli/bench_report.h"

namespace plait::cli {

// What `--json` prints. Programs read these: add keys, but keep those that docs/cli.md lists.

std::string json_text(const std::vector<DeviceInfo>& devices);
std::string json_text(const BenchReport& report);

}  // namespace plait::cli
