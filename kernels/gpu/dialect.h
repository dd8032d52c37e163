// Kernels are printed in the C that OpenCL C 1.2 and CUDA C++ share, with macros for the rest.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plait::gpu {

enum class Dialect : std::uint8_t { opencl, cuda };

/// What the choice of kernels depends on.
struct Traits {
  /// Whether the device is a CPU, on which a work-group is a loop on one core. It gets
  /// kernels in OpenCL's vector types, with no local memory.
  bool is_cpu = false;
  /// For such a device, how many f32 a register holds.
  int vector_width = 1;
  /// How many work-groups it takes to give each of the device's multiprocessors one.
  int compute_units = 1;
  /// The side of the largest tile of a matmul whose sums stay in registers.
  int largest_tile = 128;
  bool has_f64 = false;
};

/// Intel's compiler keeps the sums of a larger tile in private memory.
inline constexpr int kLargestIntelTile = 64;

/// Kernels use work-groups of at most this many items, and at most this much local memory.
inline constexpr int kMaxGroupSize = 256;
inline constexpr int kMaxLocalBytes = 32 << 10;

/// A program with one entry point, for a grid and work-groups of one axis. All its parameters take
/// 8 bytes: for each buffer a base address and an offset in bytes, and then integers.
struct Source {
  std::string entry;
  int group_size = 1;
  /// In no dialect.
  std::string body;
};

/// Where a kernel reports the first bad index of a request. It starts as zeros.
struct FaultRecord {
  /// What the launch passed to tell the step by; never 0.
  std::int32_t tag;
  std::int32_t unused;
  std::int64_t index;
  /// Of the axis.
  std::int64_t size;
};

/// The text that a driver compiles. It includes no header. Build it without fast mathematics, with
/// division and square roots rounded correctly where possible, and under NVRTC with --fmad=false.
std::string in_dialect(Dialect dialect, std::string_view body);

}  // namespace plait::gpu
