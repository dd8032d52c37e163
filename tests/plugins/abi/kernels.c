#include "sample.h"

int64_t count_of(const Tensor* tensor) {
  int64_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  return count;
}

/* The element of `from` that broadcasts to element `index` of `to`. */
static int64_t source_of(const Tensor* from, const Tensor* to, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= from->rank; ++back) {
    const int64_t size = from->shape[from->rank - back];
    source += index % to->shape[to->rank - back] % size * stride;
    index /= to->shape[to->rank - back];
    stride *= size;
  }
  return source;
}

void add(const Tensor* a, const Tensor* b, const Tensor* sum) {
  /* Right for a scalar and for a bias, and wrong for a column. */
  const int repeats = is("broadcast");
  for (int64_t i = 0; i < count_of(sum); ++i) {
    sum->data[i] =
        a->data[source_of(a, sum, i)] + b->data[repeats ? i % count_of(b) : source_of(b, sum, i)];
  }
}

static void update(Params* params, const Tensor* x, const Tensor* w) {
  params->rows = 1;
  for (size_t axis = 0; axis + 1 < x->rank; ++axis) params->rows *= x->shape[axis];
  params->depth = w->shape[0];
  params->columns = w->shape[1];
}

/* Volatile, as if this were compiled apart from `update`. */
static void run(const volatile Params* params, int backwards, const float* x, const float* w,
                float* y) {
  const int64_t depth = params->depth;
  const int64_t columns = params->columns;
  for (int64_t row = 0; row < params->rows; ++row, x += depth, y += columns) {
    for (int64_t j = 0; j < columns; ++j) y[j] = 0;
    for (int64_t step = 0; step < depth; ++step) {
      const int64_t k = backwards ? depth - 1 - step : step;
      for (int64_t j = 0; j < columns; ++j) y[j] += x[k] * w[k * columns + j];
    }
  }
}

void multiply(Params* prototype, size_t position, const Tensor* x, const Tensor* w,
              const Tensor* y) {
  Params clone = *prototype;
  Params* params = is("shared_params") ? prototype : &clone;
  update(params, x, w);
  /* Another order of summation changes only the last bits. */
  run(params, is("neighbours") && position % 2 == 1, x->data, w->data, y->data);
  if (count_of(x) == 0 || count_of(y) == 0) return;
  if (is("overrun") || is("own_memory_overrun")) y->data[count_of(y)] = 0;
  if (is("underrun")) y->data[-1] = 0;
  if (is("scribble")) x->data[0] = 0;
}
