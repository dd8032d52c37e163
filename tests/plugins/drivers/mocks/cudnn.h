#pragma once

#include "plugins/cuda/toolkit.h"
#include "tests/plugins/drivers/mocks/cuda.h"

namespace plait::mock::cuda {

using plait::cuda::dnn::Key;
using plait::cuda::dnn::Kind;

struct Descriptor : Object {
  explicit Descriptor(Kind which) : Object("a cuDNN descriptor"), type(which) {}

  const std::vector<std::int64_t>& all(Key key) const {
    require(values.contains(key),
            "attribute " + std::to_string(static_cast<int>(key)) + " must be set");
    return values.at(key);
  }
  std::int64_t one(Key key) const { return all(key).at(0); }
  const Descriptor& part(Key key, std::size_t index = 0) const {
    return as<Descriptor>(reinterpret_cast<const void*>(all(key).at(index)));
  }

  Kind type;
  bool is_final = false;
  /// Widened to 64 bits.
  std::map<Key, std::vector<std::int64_t>> values;
};

/// A convolution and its pointwise nodes. `first_tap` is where its sums start.
Command convolution_of(const Descriptor& graph, const Descriptor& arguments, std::int64_t first_tap,
                       bool as_tf32);

}  // namespace plait::mock::cuda
