// What the GPU compiler's steps need of a device, whatever its driver.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "graph/ir/bytes.h"
#include "kernels/gpu/dialect.h"
#include "plugins/sdk/backend/device.h"
#include "plugins/sdk/executor/workspace.h"

namespace plait::gpu {

/// Code that is ready to launch. It is immutable, and streams share it.
class Program {
 public:
  virtual ~Program() = default;

  /// The driver's own program, which this may only stand for.
  virtual const Program& built() const { return *this; }
  /// Whether it is a vendor's routine, and not a kernel from a `Source`.
  virtual bool is_routine() const { return false; }
};

struct Launch {
  const Program& program;
  /// One that is not used may be null.
  std::span<const void* const> buffers;
  std::span<const std::int64_t> scalars;
  std::int64_t groups = 0;
};

/// What a vendor's routine computes after its sums, in this order. Bias and residual have the
/// routine's element type.
struct VendorEpilogue {
  bool bias = false;
  bool residual = false;
  bool relu = false;
};

/// y[rows, n] = x[rows, k] · w[k, n], summed in f32. Its one scalar is `rows`.
struct VendorMatMul {
  ir::DType dtype = ir::DType::f32;
  std::int64_t k = 0;
  std::int64_t n = 0;
  VendorEpilogue epilogue;
};

/// From x[batch, height, width, channels] and w[filters, window..., channels / groups] to
/// y[batch, height', width', filters], summed in f32. Its scalars are x's batch, height and width.
struct VendorConvolution {
  ir::DType dtype = ir::DType::f32;
  std::int64_t channels = 0;
  std::int64_t filters = 0;
  std::int64_t groups = 1;
  std::array<std::int64_t, 2> window{};
  std::array<std::int64_t, 2> strides{};
  std::array<std::int64_t, 2> dilations{};
  /// On both sides.
  std::array<std::int64_t, 2> pads{};
  /// The height and the width of x; 0 where they vary.
  std::array<std::int64_t, 2> image{};
  VendorEpilogue epilogue;
};

/// A vendor library's routine. Launch it with the buffers x, w, bias, residual and y, null where
/// unused, and one group. y overlaps no other.
struct Routine {
  /// Null if the driver has none for the case.
  std::shared_ptr<const Program> program;
  /// Whether a row, or an image, gets the same bits at any position and count.
  bool row_wise = false;
  /// Whether it takes a launch with these scalars. Null if it takes all.
  std::function<bool(std::span<const std::int64_t>)> takes;
};

/// A device, while one partition compiles.
class Builder {
 public:
  virtual ~Builder() = default;

  virtual const Traits& traits() const = 0;

  /// Equal sources give one program, which can be launched once the partition has compiled.
  virtual std::shared_ptr<const Program> build(const Source& source) = 0;

  /// The device address of a copy of `bytes`, aligned to 64 bytes.
  virtual ir::Bytes upload(std::span<const std::byte> bytes) = 0;

  virtual Routine vendor(const VendorMatMul& /*product*/) { return {}; }
  virtual Routine vendor(const VendorConvolution& /*convolution*/) { return {}; }
};

/// A stream's queue, while a step runs. Addresses, here and in `sdk::Bindings`, are the device's:
/// add to them, but never read through them.
class Launcher : public sdk::Queue {
 public:
  /// Queues a program behind the earlier steps, and the earlier phases of this one. A step's
  /// launches of one phase need no order, and those of one kernel become one. The table is not
  /// among the buffers.
  virtual void launch(const Launch& launch, int phase) = 0;

  /// Memory aligned to 64 bytes, for the launches that the running request has in this step.
  virtual std::byte* scratch(std::size_t bytes) = 0;

  /// The running request's `FaultRecord`, and the tag for the running step, which is not woven.
  virtual void* fault_record() = 0;
  virtual std::int32_t fault_tag() const = 0;
};

inline Launcher& launcher(sdk::Workspace& workspace) {
  return static_cast<Launcher&>(*workspace.queue());
}

}  // namespace plait::gpu
