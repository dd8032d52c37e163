// Plait's side of the Python benchmarks: one compiled model, put under load on command.
//
//     plait_load MODEL REQUESTS DEVICE latency|throughput THREADS [DISABLED_PASS]...
//
// Request N is the files REQUESTS/N/INPUT.npy. The first line of output has the version, the
// seconds that compiling took, and the resident memory in bytes after it. Then each line of
// standard input is a command, and gets one line in answer:
//
//     run IN_FLIGHT COUNT    sends the next COUNT requests, round and round; answers with the
//                            seconds, the median latency, and the peak and final memory in bytes
//     write FOLDER           sends all at once, and writes the outputs as FOLDER/N/OUTPUT.npy

#include <algorithm>
#include <chrono>
#include <iostream>

#include "plait/plait.h"
#include "runtime/cli/load.h"
#include "runtime/cli/process_memory.h"
#include "runtime/cli/tensor_files.h"

namespace plait::bench {
namespace {

namespace fs = std::filesystem;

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

void serve_commands(const Model& model, const std::vector<Tensors>& requests) {
  std::vector<Tensors> upcoming = requests;
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    if (requests.empty()) throw Error(ErrorCode::not_found, "there are no requests");
    if (cli::Load load; command == "run" && std::cin >> load.in_flight >> load.requests) {
      cli::reset_peak_memory();
      const cli::LoadResult result = cli::apply_load(model, upcoming, load);
      std::cout << result.seconds << ' ' << result.latencies.percentile(50) << ' '
                << cli::peak_memory() << ' ' << cli::resident_memory();
      std::ranges::rotate(upcoming, upcoming.begin() + (load.requests % std::ssize(upcoming)));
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
  if (arguments.size() < 5) {
    std::cerr << "usage: plait_load MODEL REQUESTS DEVICE latency|throughput THREADS "
                 "[DISABLED_PASS]...\n";
    return 2;
  }
  try {
    const auto start = std::chrono::steady_clock::now();
    const plait::Model model = plait::Core().compile(
        arguments[0],
        {.device = arguments[2],
         .hint = arguments[3] == "throughput" ? plait::Hint::throughput : plait::Hint::latency,
         .threads = std::stoi(arguments[4]),
         .disabled_passes = {arguments.begin() + 5, arguments.end()}});
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    const auto resident = plait::cli::resident_memory();
    const auto requests = plait::bench::read_requests(model, arguments[1]);
    std::cout << plait::version() << ' ' << seconds.count() << ' ' << resident << std::endl;
    plait::bench::serve_commands(model, requests);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
