#pragma once

#include <cstdint>

namespace plait::cli {

// This process's resident memory in bytes, mapped files included; 0 where Linux does not say.

std::int64_t resident_memory();
std::int64_t peak_memory();

/// Lets the peak start again from the present, where the kernel allows it.
void reset_peak_memory();

}  // namespace plait::cli
