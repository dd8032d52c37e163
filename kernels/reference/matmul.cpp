#include <algorithm>

#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/matrix.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

Extents batch_of(Extents extents) { return extents.first(extents.size() - 2); }

template <class Wide>
void multiply(const ir::Call& call, const Checkpoint& checkpoint) {
  const ir::ConstView& a = call.inputs[0];
  const ir::ConstView& b = call.inputs[1];
  const std::int64_t rows = a.extents.end()[-2];
  const std::int64_t size_k = a.extents.back();
  const std::int64_t columns = b.extents.back();
  const Extents batch = batch_of(call.output.extents);
  const Integers a_strides = broadcast_strides(batch_of(a.extents), batch.size());
  const Integers b_strides = broadcast_strides(batch_of(b.extents), batch.size());
  const std::vector<Wide> left = load_all<Wide>(a);
  const std::vector<Wide> right = load_all<Wide>(b);

  std::vector<Wide> sums;
  std::int64_t written = 0;
  Integers index(batch.size());
  do {
    const Wide* a_matrix = left.data() + offset_of(index, a_strides) * rows * size_k;
    const Wide* b_matrix = right.data() + offset_of(index, b_strides) * size_k * columns;
    for (std::int64_t row = 0; row < rows; row += kRowBlock) {
      checkpoint();
      const std::int64_t count = std::min(kRowBlock, rows - row);
      sums.assign(count * columns, 0);
      multiply_add(a_matrix + row * size_k, b_matrix, sums.data(), count, size_k, columns);
      store<Wide>(sums, call.output, written);
      written += count * columns;
    }
  } while (next_index(index, batch));
}

}  // namespace

void matmul(const ir::Call& call, const Checkpoint& checkpoint) {
  // Wrapping sums and products have the same bits whether or not the type is signed.
  ir::is_float(call.output.dtype) ? multiply<double>(call, checkpoint)
                                  : multiply<std::uint64_t>(call, checkpoint);
}

}  // namespace plait::reference
