// The `cpu` device.
#include <fstream>
#include <string>

#include "base/fault.h"
#include "kernels/cpu/gemm/bf16_gemm.h"
#include "kernels/cpu/gemm/peak.h"
#include "kernels/cpu/target.h"
#include "plugins/cpu/lower/lower.h"

namespace plait::cpu {
namespace {

// Enough rows to hide the reading of the weights; more push activations out of the caches.
constexpr std::int64_t kGroupRows = 384;

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "The host's CPU";
}

std::vector<sdk::DeviceEntry> devices() {
  // The cache tells CPUs apart by this, so it names all that decides how weights are packed.
  const std::string description =
      base::str(processor_name(), ", with ", target_name(), has_vnni() ? ", VNNI" : "",
                has_bf16_gemm() ? ", bf16" : "");
  return {{"cpu", description, true, 100}};
}

}  // namespace
}  // namespace plait::cpu

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  namespace cpu = plait::cpu;
  return plait::sdk::export_plugin(host, {cpu::devices,
                                          {.decline = cpu::decline,
                                           .lower = cpu::lower,
                                           .prepare = cpu::prepare,
                                           .limits = {.rows = cpu::kGroupRows,
                                                      .threads_may_vary = true,
                                                      .weaves_alike = true,
                                                      .ignores_padding = true},
                                           .measure_peak = cpu::measure_peak}});
}
