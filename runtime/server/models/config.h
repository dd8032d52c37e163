#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/tensor.h"
#include "runtime/server/models/executor.h"

namespace plait::server {

struct Labels {
  std::vector<std::string> names;
  /// Why their file cannot be read. That fails only the requests for a classification.
  std::string fault;
};

/// An input or output in config.pbtxt. Its shapes leave out the batch axis.
struct ConfigTensor {
  std::string name;
  std::string data_type;
  std::optional<Shape> dims;
  std::optional<Shape> reshape;
  /// An output's file in the model's folder, and its lines once that has been read.
  std::string label_file;
  Labels labels;
};

/// What Plait honours of Triton's config.pbtxt.
struct ModelConfig {
  std::string name;
  std::string file;  ///< Empty for the default.
  std::int64_t max_batch_size = 0;
  std::vector<ConfigTensor> inputs;
  std::vector<ConfigTensor> outputs;
  std::vector<InstanceGroup> instance_groups;
  std::uint64_t default_priority = 0;

  /// How many of the newest versions to serve; 0 for all, or for those in `versions`.
  std::int64_t latest = 1;
  std::vector<std::int64_t> versions;

  /// The fields that have no effect, such as "dynamic_batching.preferred_batch_size".
  std::vector<std::string> ignored;
};

/// Throws a failure for what is malformed, and for what Plait cannot do without changing answers.
ModelConfig parse_config(std::string_view text);

}  // namespace plait::server
