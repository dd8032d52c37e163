#pragma once

#include <cstdint>
#include <vector>

#include "graph/ir/call.h"
#include "kernels/reference/checkpoint.h"

// The kernels that `evaluate` chooses from. Only gather and scatter see an empty output.
namespace plait::reference {

void elementwise(const ir::Call& call);

void dims(const ir::Call& call);
void iota(const ir::Call& call);
void reshape(const ir::Call& call);
void transpose(const ir::Call& call);
void broadcast(const ir::Call& call);
void slice(const ir::Call& call);
void concat(const ir::Call& call);
void pad(const ir::Call& call);

/// The indices into an axis of `size` elements, all counted from its start.
std::vector<std::int64_t> checked_indices(const ir::ConstView& tensor, std::int64_t size);
void gather(const ir::Call& call);
void scatter(const ir::Call& call);

void reduce(const ir::Call& call);
void cumulate(const ir::Call& call);

void uniform(const ir::Call& call);
void top_k(const ir::Call& call);
void suppress(const ir::Call& call, const Checkpoint& checkpoint);
void nonzero(const ir::Call& call);
void first_equal(const ir::Call& call);
void roi_pool(const ir::Call& call, const Checkpoint& checkpoint);
void forest(const ir::Call& call, const Checkpoint& checkpoint);
void stft(const ir::Call& call, const Checkpoint& checkpoint);
void det(const ir::Call& call, const Checkpoint& checkpoint);
void fft(const ir::Call& call);

void matmul(const ir::Call& call, const Checkpoint& checkpoint);

void conv(const ir::Call& call, const Checkpoint& checkpoint);
void pool(const ir::Call& call, const Checkpoint& checkpoint);
void max_pool_indices(const ir::Call& call, const Checkpoint& checkpoint);
void col2im(const ir::Call& call);

}  // namespace plait::reference
