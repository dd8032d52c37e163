#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/server/models/config.h"
#include "runtime/server/protocol/inference.h"

namespace plait::server {

/// A model's inputs and outputs as clients see them, which its config may narrow or reshape.
class Interface {
 public:
  struct Entry : Port {
    /// What the model has in place of `shape`. The sizes that vary keep their order.
    std::optional<Shape> inner;
    Labels labels;
  };

  /// Throws if the config does not fit the model.
  Interface(const Ports& model, const ModelConfig& config);

  const std::vector<Entry>& inputs() const { return inputs_; }
  const std::vector<Entry>& outputs() const { return outputs_; }

  /// Checks a request, and gives the model's inputs. The model checks the rest.
  Tensors accept(const InferRequest& request) const;
  /// What Triton's statistics count an accepted request as.
  std::int64_t batch_size(const InferRequest& request) const;
  /// The outputs that an accepted request wants.
  std::vector<Output> select(const InferRequest& request, const Tensors& results) const;

 private:
  std::int64_t max_batch_size_;
  std::vector<Entry> inputs_;
  std::vector<Entry> outputs_;
};

}  // namespace plait::server
