// Kernels are printed in the C that OpenCL C 1.2 and CUDA C++ share, with macros for the rest.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plait::gpu {

/// `intel` is OpenCL with cl_intel_subgroups, whose macro some compilers define without having it.
enum class Dialect : std::uint8_t { opencl, intel, cuda };

/// What the choice of kernels depends on.
struct Traits {
  /// How many work-groups it takes to give each of the device's multiprocessors one.
  int compute_units = 1;
  /// The side of the largest tile of a matmul whose sums stay in registers.
  int largest_tile = 128;
  bool has_f64 = false;
  /// Whether kernels may use `MULTIPLY`, which only CUDA has.
  bool has_tensor_cores = false;
};

/// Intel's compiler keeps the sums of a larger tile in private memory.
inline constexpr int kLargestIntelTile = 64;

/// Kernels use work-groups of at most this many items, and under OpenCL at most this much local
/// memory.
inline constexpr int kMaxGroupSize = 256;
inline constexpr int kMaxLocalBytes = 32 << 10;

/// A program with one entry point, for a grid and work-groups of one axis. All its parameters take
/// 8 bytes: for each buffer a base address and an offset in bytes, and then integers.
///
/// Its first buffer is a `TableHead`, or null. With one, the launch stands for several, and each
/// work-group takes the integers of its own from the table, and adds that row's offsets to the
/// other buffers.
struct Source {
  std::string entry;
  int group_size = 1;
  /// In no dialect. It defines GROUP_SIZE, and may define RESIDENT and RESIDENT_WITH_TABLE: how
  /// many groups' registers a CUDA multiprocessor should hold, where ptxas would choose badly.
  std::string body;
};

struct TableHead {
  /// In words of 8 bytes from here: where each launch's first work-group is given, in order. A row
  /// for each follows, with its offsets and then its integers.
  std::int64_t start;
  std::int64_t launches;
  /// Of them all. Only CUDA's entry takes more, which do nothing.
  std::int64_t groups;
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
