#include <algorithm>
#include <cmath>

#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"

namespace plait::reference {
namespace {

/// By elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, std::int64_t n, const Checkpoint& checkpoint) {
  double result = 1;
  for (std::int64_t k = 0; k < n; ++k) {
    checkpoint();
    double* top = matrix + k * n;
    double* pivot = top;
    for (std::int64_t i = k + 1; i < n; ++i) {
      double* row = matrix + i * n;
      if (std::abs(row[k]) > std::abs(pivot[k]) || std::isnan(row[k])) pivot = row;
    }
    if (pivot[k] == 0) return 0;
    if (pivot != top) {
      std::swap_ranges(top, top + n, pivot);
      result = -result;
    }
    result *= top[k];
    for (std::int64_t i = k + 1; i < n; ++i) {
      double* row = matrix + i * n;
      const double factor = row[k] / top[k];
      for (std::int64_t j = k + 1; j < n; ++j) row[j] -= factor * top[j];
    }
  }
  return result;
}

}  // namespace

void det(const ir::Call& call, const Checkpoint& checkpoint) {
  const std::int64_t n = call.inputs[0].extents.back();
  std::vector<double> matrix;
  std::vector<double> results(base::element_count(call.output.extents));
  for (std::int64_t i = 0; i < std::ssize(results); ++i) {
    matrix.resize(n * n);
    load<double>(call.inputs[0], i * n * n, 1, matrix);
    results[i] = determinant(matrix.data(), n, checkpoint);
  }
  store<double>(results, call.output);
}

}  // namespace plait::reference
