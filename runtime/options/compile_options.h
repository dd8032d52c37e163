#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "plait/core.h"

// The options that the command line and the server share. Inline, so that each compiles CLI11 once.
namespace plait::options {

/// CLI11 would read 010 as octal.
inline std::string as_decimal(std::string number) {
  while (number.size() > 1 && number[0] == '0') number.erase(0, 1);
  return number;
}

inline CLI::Option* add_count(CLI::App& command, const std::string& name, int& count, int least,
                              int most, const std::string& help) {
  return command.add_option(name, count, help)
      ->option_text("N")
      ->transform(as_decimal)
      ->check(CLI::Range(least, most));
}

template <class Bytes>
void add_mebibytes(CLI::App& command, const std::string& name, Bytes& bytes, int most,
                   const std::string& help) {
  const auto set = [&bytes](int mebibytes) { bytes = static_cast<Bytes>(mebibytes) << 20; };
  command.add_option_function<int>(name, set, help)
      ->option_text("MIB")
      ->transform(as_decimal)
      ->check(CLI::Range(1, most));
}

/// `names` are in the order of the enumeration. What `value` holds now is the default.
template <class Enum>
void add_choice(CLI::App& command, const std::string& name, const std::string& form, Enum& value,
                const std::vector<std::string>& names, const std::string& help) {
  const auto set = [&value, names](const std::string& chosen) {
    value = static_cast<Enum>(std::ranges::find(names, chosen) - names.begin());
  };
  const std::string usual = " (default: " + names[static_cast<int>(value)] + ")";
  command.add_option_function<std::string>(name, set, help + usual)
      ->option_text(form)
      ->check(CLI::IsMember(names));
}

/// `device` is a string, or a vector of them where the option may be repeated.
inline void add_compile_options(CLI::App& command, CompileOptions& compile, auto& device) {
  command.add_option("-d,--device", device, "A name from `plait devices` (default: auto)")
      ->option_text("DEVICE")
      ->allow_extra_args(false);
  add_choice(command, "--hint", "HINT", compile.hint, {"latency", "throughput"},
             "latency or throughput");
  add_choice(command, "--precision", "TYPE", compile.precision, {"f32", "tf32", "f16", "bf16"},
             "What f32 matmuls may round to: f32, tf32, f16 or bf16");
  command.add_flag("--skip-padding", compile.skip_padding,
                   "Leave zeros at the masked positions of outputs, where that saves work");
  add_count(command, "--threads", compile.threads, 1, 4096,
            "Threads for a model, in all (default: one per core)");
  add_count(command, "--streams", compile.streams, 1, 4096,
            "Requests or groups that run at once (default: as the hint says)");
  command
      .add_option("--cache-dir", compile.cache_dir,
                  "Keep compiled models there, and load them from there")
      ->option_text("DIR");
  add_mebibytes(command, "--cache-dir-size", compile.cache_dir_bytes, 1 << 30,
                "The most that it may hold (default: 32768)");
}

inline void add_memory_limit(CLI::App& command, const std::function<void(int)>& set) {
  command
      .add_option_function<int>("--memory-limit", set,
                                "For all models together (default: PLAIT_MEMORY_LIMIT, or 80% of "
                                "the machine or the container)")
      ->option_text("MIB")
      ->transform(as_decimal)
      ->check(CLI::Range(1, 1 << 30));
}

inline void add_kv_cache_size(CLI::App& command, std::size_t& bytes) {
  add_mebibytes(command, "--kv-cache-size", bytes, 1 << 30,
                "For a decoder's keys and values (default: 4096)");
}

}  // namespace plait::options
