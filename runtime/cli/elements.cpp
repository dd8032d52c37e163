#include "runtime/cli/elements.h"

#include <cstdint>

#include "graph/ir/dtype.h"

namespace plait::cli {

double element(const Tensor& tensor, std::size_t index) {
  return ir::load_real(static_cast<ir::DType>(tensor.type()), tensor.data(),
                       static_cast<std::int64_t>(index));
}

void set_element(Tensor& tensor, std::size_t index, double value) {
  ir::store_real(static_cast<ir::DType>(tensor.type()), tensor.data(),
                 static_cast<std::int64_t>(index), value);
}

bool is_floating(DataType type) { return ir::is_float(static_cast<ir::DType>(type)); }

}  // namespace plait::cli
