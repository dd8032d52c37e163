// Usage: plait_peak THREADS SECONDS
// Runs a loop of multiply-adds on registers on that many threads at once. Prints their f32
// operations a second: over the whole time, and then in their best bursts.

#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "kernels/cpu/gemm/peak.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: plait_peak THREADS SECONDS\n";
    return 2;
  }
  const auto on_all_threads = [&](auto... call) {
    std::vector<std::future<double>> peaks(std::stoul(argv[1]));
    for (auto& peak : peaks) peak = std::async(std::launch::async, call...);
    double total = 0;
    for (auto& peak : peaks) total += peak.get();
    return total;
  };
  std::cout << on_all_threads(plait::cpu::measure_sustained_peak, std::stod(argv[2])) << ' '
            << on_all_threads(plait::cpu::measure_peak) << '\n';
}
