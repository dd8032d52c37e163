#include <iostream>

#include "runtime/cli/commands.h"
#include "runtime/cli/json_reports.h"
#include "runtime/cli/text.h"

namespace plait::cli {

void devices(bool json) {
  const std::vector<DeviceInfo> found = Core().devices();
  if (json) {
    std::cout << json_text(found) << '\n';
    return;
  }
  Table table;
  for (const DeviceInfo& device : found) {
    table.push_back({device.name, (device.available ? "" : "unavailable: ") + device.description});
  }
  print_table(std::cout, table);
  if (found.empty())
    std::cerr << "no plugin was found beside the runtime or on PLAIT_PLUGIN_PATH\n";
}

}  // namespace plait::cli
