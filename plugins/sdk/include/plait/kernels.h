/* Plugins that only make kernels, in plain C; plait/sdk.h is the same in C++. The host runs the
 * kernels on host memory, and brings streams, a memory plan, weaving and the fallback.
 *
 * The rules of plait/plugin.h hold here too. Each device and each operator is an extension in the
 * chain of `PlaitPlugin.next`, valid for the life of the process. A plugin that has kernel devices,
 * or only operators, leaves all of its table's functions null.
 */
#ifndef PLAIT_KERNELS_H
#define PLAIT_KERNELS_H

#include "plait/plugin.h"

/* NOLINTBEGIN(modernize-*) */
#ifdef __cplusplus
extern "C" {
#endif

enum PlaitKernelExtension {
  PLAIT_EXTENSION_KERNEL_DEVICE = 0x100,
  PLAIT_EXTENSION_OPERATOR = 0x101
};

/* ---- Running ---- */

typedef struct PlaitExtents {
  size_t rank;
  const int64_t* sizes;
} PlaitExtents;

/* One launch, for a request or for the rows of a woven group. There is none when all outputs are
 * empty. Tensors are dense, row-major and aligned for their element type. */
typedef struct PlaitRunArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  const PlaitHost* host;
  const void* kernel; /* `PlaitStep.kernel.owner`. Launches on several threads share it. */
  size_t input_count;
  const PlaitExtents* input_shapes;
  const void* const* inputs; /* null where one is packed or left out */
  size_t output_count;
  const PlaitExtents* output_shapes;
  /* Uninitialised. They overlap no other output, and no element of an input on which the result
   * depends. */
  void* const* outputs;
  size_t scalar_count;
  const int64_t* scalars;
  const PlaitThreadPool* pool;
  void* context;
  /* Memory aligned to 64 bytes, until the next call or the launch's end; null if there is none.
   * Not for the pool's tasks to call. */
  void* (*scratch)(void* context, size_t bytes);
} PlaitRunArgs;

/* ---- Compiling ---- */

/* A number, or if `symbolic` a size that differs between requests. `value` then stands for it until
 * the call returns. Two that have the same fields are always equal. */
typedef struct PlaitSize {
  int64_t value;
  int32_t symbolic;
} PlaitSize;

typedef struct PlaitOperand {
  size_t size;
  int32_t dtype; /* numbered as in ONNX; 0 for an optional input that is left out */
  size_t rank;
  const PlaitSize* shape;
  const void* data; /* a constant's elements; else null */
} PlaitOperand;

/* An attribute: a list of one kind, and the other two are null. A single value is a list of one. */
typedef struct PlaitNodeAttr {
  size_t size;
  const char* name;
  size_t count;
  const PlaitSize* integers;
  const double* reals;
  const char* const* texts;
} PlaitNodeAttr;

/* A node's kernel, and what the host must know about it. */
typedef struct PlaitStep {
  size_t size;
  const PlaitExtension* next;
  const char* name; /* for `plait inspect` and profiles; may be null */
  PlaitHold kernel; /* the host takes it over; `release` may be null */
  void (*run)(PlaitRunArgs* args);
  /* How many leading axes index independent rows: each output row then depends only on that row of
   * the inputs that are not constant and on constants that are the same for all rows, gets the
   * same bits at any position and row count, and no elements can make the kernel fail. Where the
   * shapes allow it the step is woven: it runs once, on shapes whose first axis counts the rows of
   * the whole group and whose other axes that vary between requests are 1. */
  int32_t row_axes;
  /* The constant inputs that the kernel has copied, which the host may then free. */
  size_t packed_count;
  const size_t* packed;
  /* Sizes whose values each launch needs, besides the shapes. */
  size_t scalar_count;
  const PlaitSize* scalars;
  /* The arithmetic of one request, or 0 for the host's estimate. */
  PlaitSize flops;
} PlaitStep;

/* A node, for `decline`, `infer` and `lower`. A misuse of a callback fails the call once it has
 * returned. */
typedef struct PlaitNodeArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  const PlaitHost* host;
  const void* self; /* that of the device or the operator */
  const char* op;
  const char* name;
  size_t input_count;
  const PlaitOperand* const* inputs;
  size_t output_count; /* 0 for `infer` */
  const PlaitOperand* const* outputs;
  size_t attr_count;
  const PlaitNodeAttr* const* attrs;
  void* context;
  /* `kind` is a PlaitDimKind from PLAIT_DIM_ADD on. */
  PlaitSize (*combine)(void* context, int32_t kind, PlaitSize lhs, PlaitSize rhs);
  /* Only for `infer`. The host refuses each request in which `lhs` is not at most `rhs`, or with
   * `equal` not the same. */
  void (*require)(void* context, PlaitSize lhs, PlaitSize rhs, int32_t equal);
  /* Only for `infer`: call it for each output in order. */
  void (*add_output)(void* context, const PlaitOperand* output);
  /* Only for `lower`: call it once. */
  void (*set_step)(void* context, const PlaitStep* step);
} PlaitNodeArgs;

/* A device that runs some of the IR's operators. */
typedef struct PlaitKernelDevice {
  PlaitExtension base;
  const void* self;
  /* As `PlaitListDevicesArgs.add` takes them. */
  const char* name;
  const char* description;
  int32_t preference;
  /* Fails with PLAIT_UNSUPPORTED and the reason, unless the device will run the node. */
  void (*decline)(PlaitNodeArgs* args);
  /* Not called for a `reshape`, which is a view. */
  void (*lower)(PlaitNodeArgs* args);
  /* Optional: why the device cannot be used here, in a text that stays valid; or null. */
  const char* (*unavailable)(void);
} PlaitKernelDevice;

/* An ONNX operator that Plait lacks. It runs on the host, whatever the model's device. */
typedef struct PlaitOperator {
  PlaitExtension base;
  const void* self;
  const char* domain;
  const char* type;
  /* Checks a node and gives its outputs' types and shapes, the same each time that it is asked. */
  void (*infer)(PlaitNodeArgs* args);
  void (*lower)(PlaitNodeArgs* args);
} PlaitOperator;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
