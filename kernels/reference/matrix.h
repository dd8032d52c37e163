#pragma once

#include <cstdint>

namespace plait::reference {

/// How many rows of a product are computed together, so that they share each pass over `b`.
inline constexpr std::int64_t kRowBlock = 8;

/// c: [rows, columns] += a: [rows, K] × b: [K, columns], summed in order of K.
template <class T>
void multiply_add(const T* a, const T* b, T* __restrict c, std::int64_t rows, std::int64_t size_k,
                  std::int64_t columns) {
  for (std::int64_t k = 0; k < size_k; ++k) {
    for (std::int64_t i = 0; i < rows; ++i) {
      const T factor = a[i * size_k + k];
      for (std::int64_t j = 0; j < columns; ++j) c[i * columns + j] += factor * b[k * columns + j];
    }
  }
}

}  // namespace plait::reference
