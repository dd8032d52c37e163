// A large batch runs as several smaller ones, each of which writes its part of the outputs.
#pragma once

#include <cstdint>

#include "runtime/execute/runner.h"

namespace plait::core {

/// Whether the request's inputs and buffers all are.
bool is_on_host(const Work& work, const Program& program);

/// A frame for some of the items, whose outputs are their part of `Work::batch_outputs`.
Frame frame_of_items(const Program& program, const Work& work, std::int64_t first,
                     std::int64_t count);

/// How many items each slice of the request should have, on a stream of that many threads; 0 if it
/// should run whole. `whole` is its weight, and `room` what the memory limit leaves its
/// activations.
std::int64_t slice_size(const Program& program, const Work& work, const Program::Weight& whole,
                        int threads, std::size_t room);

/// Runs the next slice. After the last one, the work's frame is as if it had run whole.
void run_slice(Runner& runner, Work& work);

}  // namespace plait::core
