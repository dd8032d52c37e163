#pragma once

#include <memory>

#include "base/charge.h"
#include "plait/tensor.h"

namespace plait::core {

/// Allocates one output of one stream, request after request. A large block that its user has
/// dropped serves the next request: new pages would cost more than most kernels take to fill them.
class OutputMemory {
 public:
  /// Uninitialised. Any thread may drop the result, and it may outlive this. `charge` grows by it.
  Tensor allocate(DataType type, Shape shape, base::Charge& charge);

  /// Frees the block that it keeps, and those that users drop later.
  void release() { spare_.reset(); }

 private:
  class Spare;

  std::shared_ptr<Spare> spare_;
};

}  // namespace plait::core
