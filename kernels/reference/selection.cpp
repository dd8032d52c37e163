// Operators that search a tensor for elements.
#include <algorithm>
#include <limits>
#include <string_view>
#include <unordered_set>

#include "kernels/reference/arithmetic.h"
#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

template <class T>
void find_nonzero(const T* x, Extents extents, const ir::View& output) {
  const std::int64_t count = output.extents[1];
  const std::int64_t total = base::element_count(extents);
  auto* coordinates = static_cast<std::int64_t*>(output.data);
  Integers line(extents.size() - 1);
  std::int64_t found = 0;
  for (const T* start = x; start < x + total; start += extents.back()) {
    const std::int64_t before = found;
    std::int64_t* columns = coordinates + std::ssize(line) * count;
    for (std::int64_t i = 0; i < extents.back() && found < count; ++i) {
      columns[found] = i;
      found += start[i] != 0 ? 1 : 0;
    }
    for (std::int64_t axis = 0; axis < std::ssize(line); ++axis) {
      std::fill_n(coordinates + axis * count + before, found - before, line[axis]);
    }
    next_index(line, extents.first(line.size()));
  }
  for (std::int64_t axis = 0; axis < output.extents[0]; ++axis) {
    std::fill_n(coordinates + axis * count + found, count - found, 0);
  }
}

/// The distinct rows so far. They are kept end to end, each followed by its position.
template <class Wide>
class RowSet {
 public:
  explicit RowSet(std::int64_t width) : width_(width), starts_(0, Hash{this}, Hash{this}) {}

  /// The position of the first row of `x` that equals this one.
  std::int64_t first_like(const ir::ConstView& x, std::int64_t row) {
    const std::int64_t start = std::ssize(rows_);
    rows_.resize(start + width_ + 1);
    const std::span<Wide> added = std::span(rows_).subspan(start, width_);
    load<Wide>(x, row * width_, 1, added);
    // Equal values get equal bits.
    for (Wide& value : added) {
      value = is_nan(value) ? std::numeric_limits<Wide>::quiet_NaN() : value + 0;
    }
    rows_.back() = static_cast<Wide>(row);
    const auto [first, is_new] = starts_.insert(start);
    if (!is_new) rows_.resize(start);
    return static_cast<std::int64_t>(rows_[*first + width_]);
  }

 private:
  /// Also tells whether two rows are equal.
  struct Hash {
    std::size_t operator()(std::int64_t start) const {
      return std::hash<std::string_view>()(set->bytes(start));
    }
    bool operator()(std::int64_t a, std::int64_t b) const { return set->bytes(a) == set->bytes(b); }

    const RowSet* set;
  };

  std::string_view bytes(std::int64_t start) const {
    return {reinterpret_cast<const char*>(&rows_[start]), width_ * sizeof(Wide)};
  }

  std::int64_t width_;
  std::vector<Wide> rows_;
  std::unordered_set<std::int64_t, Hash, Hash> starts_;
};

}  // namespace

void nonzero(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  const auto find = [&](const auto* elements) { find_nonzero(elements, x.extents, call.output); };
  if (x.dtype == ir::DType::f32) return find(static_cast<const float*>(x.data));
  if (x.dtype == ir::DType::boolean) return find(static_cast<const std::uint8_t*>(x.data));
  with_wide_type(x.dtype, [&]<class Wide>() { find(load_all<Wide>(x).data()); });
}

void first_equal(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  auto* distances = static_cast<std::int64_t*>(call.output.data);
  with_wide_type(x.dtype, [&]<class Wide>() {
    RowSet<Wide> seen(x.extents[1]);
    for (std::int64_t row = 0; row < x.extents[0]; ++row) {
      distances[row] = row - seen.first_like(x, row);
    }
  });
}

}  // namespace plait::reference
