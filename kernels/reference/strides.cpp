#include "kernels/reference/strides.h"

#include <numeric>

namespace plait::reference {

Integers dense_strides(Extents extents) {
  Integers strides(extents.size(), 1);
  for (std::size_t axis = extents.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * extents[axis];
  }
  return strides;
}

Integers broadcast_strides(Extents extents, std::size_t rank) {
  Integers strides = dense_strides(extents);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - extents.size(), 0);
  return strides;
}

bool next_index(std::span<std::int64_t> index, Extents extents) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::int64_t offset_of(Extents index, Extents strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

Rows::Rows(Extents extents, const std::vector<Integers>& strides)
    : extents_{1}, strides_(strides.size(), Integers{0}) {
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) continue;
    bool even = true;
    for (std::size_t t = 0; t < strides.size(); ++t) {
      even = even && strides_[t].back() == strides[t][axis] * extents[axis];
    }
    if (!even) extents_.push_back(1);
    extents_.back() *= extents[axis];
    for (std::size_t t = 0; t < strides.size(); ++t) {
      strides_[t].resize(extents_.size());
      strides_[t].back() = strides[t][axis];
    }
  }
  length_ = extents_.back();
  extents_.pop_back();
  index_.resize(extents_.size());
}

}  // namespace plait::reference
