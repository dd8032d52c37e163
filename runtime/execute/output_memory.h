#pragma once

#include <memory>

#include "plait/tensor.h"

namespace plait::core {

/// Allocates one output of one stream, request after request. A large block that its user has
/// dropped serves the next request: new pages would cost more than most kernels take to fill them.
class OutputMemory {
 public:
  /// Uninitialised. Any thread may drop the result, and it may outlive this.
  Tensor allocate(DataType type, Shape shape);

 private:
  class Spare;

  std::shared_ptr<Spare> spare_;
};

}  // namespace plait::core
