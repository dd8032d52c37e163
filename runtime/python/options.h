#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "plait/core.h"

namespace plait::python {

/// `given` is from `native` in plait/_options.py, and so is checked and has every option.
inline CompileOptions compile_options(const nanobind::dict& given) {
  CompileOptions options;
  const auto read = [&]<class Field>(const char* name, Field& field) {
    field = nanobind::cast<Field>(given[name]);
  };
  read("device", options.device);
  read("fallback", options.fallback);
  read("threads", options.threads);
  read("streams", options.streams);
  read("outputs", options.outputs);
  read("cache_dir_bytes", options.cache_dir_bytes);
  read("profile", options.profile);
  read("disabled_passes", options.disabled_passes);
  read("skip_padding", options.skip_padding);
  options.hint = static_cast<Hint>(nanobind::cast<int>(given["hint"]));
  options.precision = static_cast<Precision>(nanobind::cast<int>(given["precision"]));
  options.group_wait = std::chrono::microseconds(nanobind::cast<std::int64_t>(given["group_wait"]));
  const auto folder = nanobind::cast<nanobind::bytes>(given["cache_dir"]);
  options.cache_dir.assign(folder.c_str(), folder.size());
  for (const auto [name, range] : nanobind::cast<nanobind::dict>(given["dimensions"])) {
    const auto [least, most] = nanobind::cast<std::pair<std::int64_t, std::int64_t>>(range);
    options.dimensions[nanobind::cast<std::string>(name)] = {least, most};
  }
  return options;
}

}  // namespace plait::python
