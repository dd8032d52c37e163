/* A device that adds f32 tensors and multiplies them by constant matrices. It takes its name from
 * its file, and the name can plant a fault in it: see the calls of `is`. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include "plait/plugin.h"

enum { kMaxRank = 12 };

typedef struct Tensor {
  float* data;
  size_t rank;
  int64_t shape[kMaxRank];
} Tensor;

typedef struct Params {
  int64_t rows;
  int64_t depth;
  int64_t columns;
} Params;

const PlaitHost* host(void);
const char* own_name(void);
int is(const char* name);

PlaitPlugin sample_table(void);

int64_t count_of(const Tensor* tensor);
void add(const Tensor* a, const Tensor* b, const Tensor* sum);
/* `prototype` belongs to the program. `position` is the request's in its group. */
void multiply(Params* prototype, size_t position, const Tensor* x, const Tensor* w,
              const Tensor* y);

#endif
