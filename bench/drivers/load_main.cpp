// Plait's side of the Python benchmarks: one compiled model, put under load on command.
//
//     plait_load MODEL REQUESTS DEVICE latency|throughput THREADS CACHE_DIR [bf16 | PASS_OFF]...
//
// Request N is the files REQUESTS/N/INPUT.npy. The first line of output has the version, the
// seconds that compiling took, and the resident and the peak memory in bytes after it. Then each
// line of standard input is a command, and gets one line in answer:
//
//     run IN_FLIGHT COUNT    sends the next COUNT requests, round and round; answers with the
//                            seconds, the median latency, and the peak and final memory in bytes
//     arrive COUNT SECOND... sends a request at each of those times; answers with their latencies
//     write FOLDER           sends all at once, and writes the outputs as FOLDER/N/OUTPUT.npy
//     flops                  answers with the operations in the matmuls of all the requests

#include <algorithm>
#include <chrono>
#include <iostream>
#include <thread>

#include "plait/plait.h"
#include "runtime/cli/load.h"
#include "runtime/cli/process_memory.h"
#include "runtime/cli/tensor_files.h"

namespace plait::bench {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

std::vector<Tensors> read_requests(const Model& model, const fs::path& folder) {
  std::vector<Tensors> requests;
  for (fs::path next; fs::exists(next = folder / std::to_string(requests.size()));) {
    Tensors& request = requests.emplace_back();
    for (const TensorInfo& input : model.inputs()) {
      request.set(input.name, cli::read_tensor(cli::tensor_file(next, input.name)));
    }
  }
  return requests;
}

void write_outputs(const Model& model, const std::vector<Tensors>& requests,
                   const fs::path& folder) {
  std::vector<Pending> results;
  for (const Tensors& request : requests) results.push_back(model.submit(request));
  for (std::size_t i = 0; i < results.size(); ++i) {
    cli::write_tensors(results[i].get(), folder / std::to_string(i));
  }
}

void print_latencies(const Model& model, const std::vector<Tensors>& requests, std::size_t count) {
  std::vector<double> arrivals(count);
  for (double& arrival : arrivals) std::cin >> arrival;
  std::vector<Seconds> ends(count);
  std::vector<Pending> results;
  const Clock::time_point start = Clock::now();
  for (std::size_t i = 0; i < count; ++i) {
    std::this_thread::sleep_until(start + Seconds(arrivals[i]));
    const auto record = [&, i](const Pending&) { ends[i] = Clock::now() - start; };
    results.push_back(model.submit(requests[i % requests.size()], {.on_done = record}));
  }
  for (std::size_t i = 0; i < count; ++i) {
    results[i].get();
    std::cout << ends[i].count() - arrivals[i] << ' ';
  }
}

double count_flops(const std::string& path, const std::vector<Tensors>& requests) {
  const Model model = Core().compile(path, {.device = "cpu", .profile = true});
  for (const Tensors& request : requests) model.infer(request);
  double flops = 0;
  for (const StepProfile& step : model.profile()) flops += step.flops;
  return flops;
}

void serve_commands(const std::string& path, const Model& model,
                    const std::vector<Tensors>& requests) {
  std::vector<Tensors> upcoming = requests;
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    if (requests.empty()) throw Error(ErrorCode::not_found, "there are no requests");
    if (cli::Load load; command == "run" && std::cin >> load.in_flight >> load.requests) {
      cli::reset_peak_memory();
      const cli::LoadResult result = cli::apply_load(model, upcoming, load);
      std::cout << result.seconds << ' ' << result.latencies.percentile(50) << ' '
                << cli::peak_memory() << ' ' << cli::resident_memory();
      std::ranges::rotate(upcoming, upcoming.begin() + (load.requests % std::ssize(upcoming)));
    } else if (std::size_t count = 0; command == "arrive" && std::cin >> count) {
      print_latencies(model, requests, count);
    } else if (command == "flops") {
      std::cout << count_flops(path, requests);
    } else if (std::string folder;
               command == "write" && std::getline(std::cin >> std::ws, folder)) {
      write_outputs(model, requests, folder);
    } else {
      throw Error(ErrorCode::invalid_argument, "malformed command '" + command + "'");
    }
  }
}

}  // namespace
}  // namespace plait::bench

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 6) {
    std::cerr << "usage: plait_load MODEL REQUESTS DEVICE latency|throughput THREADS "
                 "CACHE_DIR [bf16 | PASS_OFF]...\n";
    return 2;
  }
  try {
    std::vector<std::string> passes(arguments.begin() + 6, arguments.end());
    const bool bf16 = std::erase(passes, "bf16") > 0;
    const auto start = std::chrono::steady_clock::now();
    const plait::Model model = plait::Core().compile(
        arguments[0],
        {.device = arguments[2],
         .hint = arguments[3] == "throughput" ? plait::Hint::throughput : plait::Hint::latency,
         .precision = bf16 ? plait::Precision::bf16 : plait::Precision::f32,
         .threads = std::stoi(arguments[4]),
         .cache_dir = arguments[5],
         .disabled_passes = passes});
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    const auto resident = plait::cli::resident_memory();
    const auto peak = plait::cli::peak_memory();
    const auto requests = plait::bench::read_requests(model, arguments[1]);
    std::cout << plait::version() << ' ' << seconds.count() << ' ' << resident << ' ' << peak
              << std::endl;
    plait::bench::serve_commands(arguments[0], model, requests);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
