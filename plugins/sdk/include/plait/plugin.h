/* The boundary between Plait and a device plugin. It is plain C: no C++ type or exception crosses.
 *
 * A plugin is a shared library named libplait_<name>.so that exports `plait_plugin`.
 *
 * Its devices are named `<name>` or `<name>:<suffix>`, with no comma. It is never unloaded.
 *
 * Growth. A struct that starts with `size` may gain fields, which start at or past its old sizeof,
 * and whose zero means what held without them. Its writer sets `size` to its own sizeof. A reader
 * treats the fields past that as zero, and writes none of them: see PLAIT_HAS. So a plugin's table
 * may be shorter or longer than the host's. Arrays of such structs are arrays of pointers. `next`
 * is a chain of extensions, and a reader skips those that it does not know; kinds below 2^31 are
 * Plait's, and the rest are for private use. Other structs never change.
 *
 * Enumerations only gain values, and travel as int32_t. An unknown code counts as PLAIT_INTERNAL,
 * and an unknown precision as f32. A plugin declines a node with anything that it does not know.
 *
 * Ownership. Arguments are borrowed until the call returns, and strings are UTF-8 and not null,
 * unless stated. The host zeroes the fields marked "out".
 *
 * Failure. A function that fails calls `PlaitHost.set_status` on the `status` it was given, and
 * leaves nothing to release. A status starts as PLAIT_OK, but for a member's.
 *
 * Threads. Any thread may call any function, several at once, but a stream is used by one call at
 * a time. An object is released once, after all that was made from it. The host makes no call on
 * a stream while the process forks.
 */
#ifndef PLAIT_PLUGIN_ABI_H
#define PLAIT_PLUGIN_ABI_H

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if the rules above cannot be kept. */
#define PLAIT_ABI_VERSION 1

/* Whether the struct that `pointer` was given has that field. */
#define PLAIT_HAS(type, pointer, field) \
  ((pointer)->size >= offsetof(type, field) + sizeof((pointer)->field))

enum PlaitCode {
  PLAIT_OK = 0,
  PLAIT_INVALID_ARGUMENT = 1,
  PLAIT_NOT_FOUND = 2,
  PLAIT_INVALID_MODEL = 3,
  PLAIT_UNSUPPORTED = 4,
  PLAIT_OUT_OF_MEMORY = 5,
  PLAIT_QUEUE_FULL = 6,
  PLAIT_CANCELLED = 7,
  PLAIT_UNAVAILABLE = 8,
  PLAIT_INTERNAL = 9
};

/* The host's. */
typedef struct PlaitStatus PlaitStatus;
/* The plugin's. */
typedef struct PlaitDevice PlaitDevice;
typedef struct PlaitProgram PlaitProgram;
typedef struct PlaitStream PlaitStream;

/* The start of every extension. */
typedef struct PlaitExtension {
  size_t size;
  const struct PlaitExtension* next;
  uint32_t kind;
} PlaitExtension;

/* Valid for the life of the process. */
typedef struct PlaitHost {
  size_t size;
  const PlaitExtension* next;
  uint32_t abi_version;
  /* `message` names the cause, and may be null with PLAIT_OK. */
  void (*set_status)(PlaitStatus* status, int32_t code, const char* message);
  /* Gives a warning to the program's log. Older hosts lack it: see PLAIT_HAS. */
  void (*warn)(const char* message);
} PlaitHost;

/* ---- Graphs ---- */

/* Closed: no kind will be added. */
enum PlaitDimKind {
  PLAIT_DIM_CONSTANT = 0, /* lhs is the value */
  PLAIT_DIM_SYMBOL = 1,   /* lhs indexes the symbols */
  PLAIT_DIM_ADD = 2,      /* from here on, lhs and rhs index earlier dimensions */
  PLAIT_DIM_MUL = 3,
  PLAIT_DIM_FLOOR_DIV = 4, /* a division by 0 gives 0 */
  PLAIT_DIM_MIN = 5,
  PLAIT_DIM_MAX = 6,
  PLAIT_DIM_BROADCAST = 7 /* rhs if lhs is 1, else lhs */
};

typedef struct PlaitDim {
  int32_t kind;
  int64_t lhs;
  int64_t rhs;
} PlaitDim;

/* A dense, row-major tensor. An element of under 8 bits, or a bool, takes a byte. */
typedef struct PlaitValue {
  size_t size;
  int32_t dtype; /* numbered as in ONNX */
  size_t rank;
  const int32_t* shape; /* indices into PlaitGraph.dims */
  const void* data;     /* a constant's elements; else null */
} PlaitValue;

enum PlaitAttrKind { PLAIT_ATTR_DIMS = 0, PLAIT_ATTR_REAL = 1, PLAIT_ATTR_TEXT = 2 };

typedef struct PlaitAttr {
  size_t size;
  const char* name;
  int32_t kind;
  size_t dim_count;
  const int32_t* dims; /* indices into PlaitGraph.dims */
  double real;
  const char* text;
} PlaitAttr;

/* docs/ir.md defines the operators. A released operator never gains an attribute that a device must
 * read, or changes its meaning: anything new has a new name. A plugin declines a node whose
 * operator or element types it does not know. */
typedef struct PlaitNode {
  size_t size;
  const char* op;
  const char* name;
  size_t input_count;
  const int32_t* inputs; /* indices into PlaitGraph.values */
  size_t output_count;
  const int32_t* outputs;
  size_t attr_count;
  const PlaitAttr* const* attrs;
} PlaitNode;

/* A read-only view. Each node comes after those whose outputs it uses. */
typedef struct PlaitGraph {
  size_t size;
  const PlaitExtension* next;
  size_t symbol_count;
  const char* const* symbols;
  size_t dim_count;
  const PlaitDim* dims;
  size_t value_count;
  const PlaitValue* const* values;
  size_t node_count;
  const PlaitNode* const* nodes;
  size_t input_count;
  const int32_t* inputs;
  size_t output_count;
  const int32_t* outputs;
} PlaitGraph;

/* A hold on memory, which stays valid until `release(owner)`, on any thread. */
typedef struct PlaitHold {
  void* owner;
  void (*release)(void* owner);
} PlaitHold;

/* ---- Devices and their memory ---- */

typedef struct PlaitListDevicesArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  void* context;
  /* Call it for each device. "auto" picks the highest `preference`: `cpu` has 100, and one of 0 or
   * less is never picked. For a device that is not `available`, `description` says why. */
  void (*add)(void* context, const char* name, const char* description, int32_t available,
              int32_t preference);
  /* Non-zero if the list is only for "auto": a plugin that has nothing better than `cpu` may then
   * list nothing, and should not start its driver to find that out. */
  int32_t choosing;
} PlaitListDevicesArgs;

enum PlaitMemoryKind {
  PLAIT_MEMORY_HOST = 0, /* `handle` is an address in this process */
  /* `handle` came from `allocate`, or from the user as an address in the device's own API, such as
   * a CUdeviceptr. Only the plugin reads it. */
  PLAIT_MEMORY_DEVICE = 1,
  /* Not of a buffer, but of a device whose `submit` takes both kinds. Its handles are addresses
   * that the host may add an offset to, and users can keep tensors in its memory. */
  PLAIT_MEMORY_EITHER = 2
};

typedef struct PlaitBuffer {
  void* handle;
  size_t offset;
  int32_t memory;
} PlaitBuffer;

typedef struct PlaitOpenDeviceArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  const char* name;
  PlaitDevice* device; /* out */
  int32_t memory;      /* out: where `submit` wants inputs and outputs */
} PlaitOpenDeviceArgs;

typedef struct PlaitAllocateArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  PlaitDevice* device;
  size_t bytes;       /* never 0 */
  PlaitBuffer buffer; /* out */
  PlaitHold hold;     /* out: frees it */
} PlaitAllocateArgs;

typedef struct PlaitCopyArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  PlaitDevice* device;
  PlaitBuffer to; /* one of the two is on the host */
  PlaitBuffer from;
  size_t bytes;
} PlaitCopyArgs;

typedef struct PlaitMeasurePeakArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  PlaitDevice* device;
  int32_t threads; /* how many each stream will have */
  double flops;    /* out: the most f32 operations a second that one stream can do; 0 if unknown */
} PlaitMeasurePeakArgs;

/* ---- Compiling ---- */

typedef struct PlaitClaimArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  PlaitDevice* device;
  const PlaitGraph* graph;
  void* context;
  /* Call it for each node that the device will not run. */
  void (*decline)(void* context, size_t node, const char* reason);
} PlaitClaimArgs;

/* What the plugin may, but need not, round the operands of f32 products and convolutions to. */
enum PlaitPrecision {
  PLAIT_PRECISION_F32 = 0,
  PLAIT_PRECISION_TF32 = 1,
  PLAIT_PRECISION_F16 = 2,
  PLAIT_PRECISION_BF16 = 3
};

typedef struct PlaitCompileArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  PlaitDevice* device;
  const PlaitGraph* graph; /* any of the nodes that the device claimed */
  int32_t threads;         /* how many each stream will have */
  int32_t precision;

  void* context;
  /* Takes over the host's hold on a constant, at most once for each; the others are gone when
   * `compile` returns. Releasing it as soon as the elements are packed keeps loading from needing
   * twice the weights. */
  PlaitHold (*take_constant)(void* context, size_t value);
  /* Whether the user has left the plugin's optimisation of that name switched on. */
  int32_t (*pass_enabled)(void* context, const char* name);
  /* Null unless the user caches and the plugin has `restore`. Call it, on this thread, with each
   * part that `restore` will need. */
  void (*save)(void* context, const void* data, size_t bytes);
  PlaitProgram* program; /* out: immutable, and shared by streams */
} PlaitCompileArgs;

/* What `PlaitCompileArgs.save` was given, checked and aligned to 64 bytes. It is mapped from a
 * file, so processes that use it where it lies share it. */
typedef struct PlaitPart {
  const void* data;
  size_t bytes;
} PlaitPart;

typedef struct PlaitRestoreArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  PlaitDevice* device;
  int32_t threads; /* need not be as many as in `compile` */
  size_t part_count;
  const PlaitPart* parts;
  PlaitHold hold;        /* on the parts' data; the plugin releases it, even if it fails */
  PlaitProgram* program; /* out */
} PlaitRestoreArgs;

typedef struct PlaitDescribeArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  const PlaitProgram* program;
  void* context;
  /* Call it for each step in order; `PlaitTracer.step` counts them from 0. */
  void (*add_step)(void* context, const char* node, const char* kernel);
  /* Anything else that `plait inspect` should show. */
  void (*add_text)(void* context, const char* text);
} PlaitDescribeArgs;

/* ---- Running ---- */

typedef struct PlaitWeighArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  const PlaitProgram* program;
  const int64_t* symbols;
  /* out: the share of a group that this request fills. The host keeps a group's total within 1, and
   * a request of 1 or more runs alone. 0 says that groups gain nothing here; the program may still
   * get them for the sake of another partition. */
  double load;
} PlaitWeighArgs;

/* Threads lent to one stream, for use inside `submit`. Valid until the stream is released. */
typedef struct PlaitThreadPool {
  size_t size;
  int32_t threads; /* counting the caller */
  void* context;
  /* Calls `task` for each index below `count`, in any order, and returns when all have returned.
   * Tasks that run at once get different `thread` numbers, below `threads`. They must not wait for
   * each other. A task's own call runs on its thread, with its number. */
  void (*run)(void* context, int64_t count, void (*task)(void* arg, int64_t index, int32_t thread),
              void* arg);
  /* May be null. Non-zero once nobody wants the result of the running kernel, which may then fail
   * without finishing. Tasks may call it. */
  int32_t (*cancelled)(void* context);
} PlaitThreadPool;

typedef struct PlaitCreateStreamArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStatus* status;
  const PlaitProgram* program;
  const PlaitThreadPool* pool;
  PlaitStream* stream; /* out */
} PlaitCreateStreamArgs;

/* One request of a group. */
typedef struct PlaitMember {
  size_t size;
  const PlaitExtension* next;
  /* The plugin must set it, to PLAIT_OK too. One member's failure leaves the others alone.
   * PLAIT_UNAVAILABLE says that the device is lost. */
  PlaitStatus* status;
  /* The value of each symbol. The host has checked that every node's shapes are valid for them. A
   * size that depends on elements is bound by the host between partitions, so a symbol that this
   * program does not use may have any value. */
  const int64_t* symbols;
  /* Aligned for their element type. Inputs are read-only. Outputs start undefined, and overlap
   * nothing, but for a decoder's: its new keys and values are rows of the inputs that hold the
   * KV cache's pages, which no member of the group gathers. An empty tensor's handle may be
   * null. */
  const PlaitBuffer* inputs;
  const PlaitBuffer* outputs;
  /* Becomes non-zero when the result is no longer wanted. Read it atomically now and then. The
   * member then ends with PLAIT_CANCELLED, or with its right result. */
  const int32_t* cancelled;
} PlaitMember;

typedef struct PlaitTracer {
  size_t size;
  void* context;
  /* Reports one run of a step, for one or several members. */
  void (*step)(void* context, size_t step, int64_t nanoseconds, double flops);
} PlaitTracer;

typedef struct PlaitSubmitArgs {
  size_t size;
  const PlaitExtension* next;
  PlaitStream* stream;
  size_t member_count;
  const PlaitMember* const* members;
  const PlaitTracer* tracer; /* null unless the user profiles */
} PlaitSubmitArgs;

/* Valid for the life of the process. */
typedef struct PlaitPlugin {
  size_t size;
  const PlaitExtension* next;
  uint32_t abi_version;

  void (*list_devices)(PlaitListDevicesArgs* args);
  void (*open_device)(PlaitOpenDeviceArgs* args);
  void (*release_device)(PlaitDevice* device);
  void (*claim)(PlaitClaimArgs* args);
  void (*compile)(PlaitCompileArgs* args);
  void (*release_program)(PlaitProgram* program);
  void (*create_stream)(PlaitCreateStreamArgs* args);
  void (*release_stream)(PlaitStream* stream);
  /* Runs a group of any size, and returns when every member has its status and no buffer will be
   * touched again. A member's result must not depend on the others. Work overlaps by being on
   * different streams. */
  void (*submit)(PlaitSubmitArgs* args);

  /* Optional. */
  void (*describe)(PlaitDescribeArgs* args);
  /* Optional; without it the load is 0. */
  void (*weigh)(PlaitWeighArgs* args);

  /* Optional. Makes again the program of a `compile` that saved those parts, perhaps in another
   * process. The plugin's file and the device's description are the same as they were then. If it
   * fails, the host compiles anew. Without it, the cache keeps the graph and calls `compile`. */
  void (*restore)(PlaitRestoreArgs* args);

  /* Needed only by a device with its own memory. `copy` returns when the bytes have arrived. */
  void (*allocate)(PlaitAllocateArgs* args);
  void (*copy)(PlaitCopyArgs* args);

  /* Optional; for profiles. */
  void (*measure_peak)(PlaitMeasurePeakArgs* args);
} PlaitPlugin;

/* The entry point. It may be called more than once, and starts no thread. It returns null to
 * refuse the host. */
__attribute__((visibility("default"))) const PlaitPlugin* plait_plugin(const PlaitHost* host);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */

#endif
