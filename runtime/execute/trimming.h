// A padded batch runs as a woven group of its items, each cut to its own length. See `ir::Padding`.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/execute/runner.h"

namespace plait::core {

/// The length of each item; empty if the request should run as it is.
std::vector<std::int64_t> trimmed_lengths(const Program& program, const Work& work);

/// Runs the next items, as many as have the positions of `Work::slice_size` padded ones, and
/// returns their number.
std::int64_t run_trimmed(Runner& runner, Work& work);

}  // namespace plait::core
