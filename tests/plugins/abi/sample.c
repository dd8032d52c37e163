#include "sample.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Value {
  const float* constant;
  PlaitHold hold;
  size_t rank;
  int32_t dims[kMaxRank];
} Value;

typedef struct Step {
  enum { kAdd, kMultiply } kind;
  int32_t a, b, result;
  Params params;
} Step;

struct PlaitDevice {
  int has_released_a_program;
};

struct PlaitProgram {
  PlaitDevice* device;
  /* Only its counts stay valid. */
  PlaitGraph graph;
  PlaitDim* dims;
  int32_t* inputs;
  int32_t* outputs;
  Value* values;
  Step* steps;
};

static void* duplicate(const void* from, size_t bytes) {
  void* to = malloc(bytes + 1);
  return bytes > 0 ? memcpy(to, from, bytes) : to;
}

static void list_devices(PlaitListDevicesArgs* args) {
  args->add(args->context, is("nameless") ? NULL : own_name(), is("mute") ? NULL : "A sample", 1,
            0);
  if (is("unlisted")) host()->set_status(args->status, PLAIT_UNAVAILABLE, "the driver is too old");
}

static void open_device(PlaitOpenDeviceArgs* args) {
  if (is("crash_on_opening")) raise(SIGSEGV);
  args->device = calloc(1, sizeof(PlaitDevice));
  if (is("own_memory") || is("own_memory_overrun")) args->memory = PLAIT_MEMORY_DEVICE;
  if (is("strange_memory")) args->memory = 77;
}

static void release_device(PlaitDevice* device) {
  if (is("crash_on_closing")) abort();
  free(device);
}

static void claim(PlaitClaimArgs* args) {
  for (size_t i = 0; i < args->graph->node_count; ++i) {
    const PlaitNode* node = args->graph->nodes[i];
    const PlaitValue* b = node->input_count == 2 ? args->graph->values[node->inputs[1]] : NULL;
    const int known =
        b != NULL && b->dtype == 1 &&
        (strcmp(node->op, "matmul") == 0 ? b->data != NULL && b->rank == 2
                                         : strcmp(node->op, "add") == 0 && !is("only_matmul"));
    if (!known || is("idle")) args->decline(args->context, i, "it has no such kernel");
  }
}

static void compile(PlaitCompileArgs* args) {
  if (is("fickle")) {
    host()->set_status(args->status, PLAIT_UNSUPPORTED, "<not> \"after\" all \1\xff&");
    return;
  }
  const PlaitGraph* graph = args->graph;
  PlaitProgram* program = args->program = malloc(sizeof(PlaitProgram));
  *program = (PlaitProgram){args->device,
                            *graph,
                            duplicate(graph->dims, graph->dim_count * sizeof(PlaitDim)),
                            duplicate(graph->inputs, graph->input_count * sizeof(int32_t)),
                            duplicate(graph->outputs, graph->output_count * sizeof(int32_t)),
                            calloc(graph->value_count, sizeof(Value)),
                            calloc(graph->node_count, sizeof(Step))};
  for (size_t i = 0; i < graph->value_count; ++i) {
    const PlaitValue* given = graph->values[i];
    Value* value = &program->values[i];
    *value = (Value){.constant = given->data, .rank = given->rank};
    for (size_t axis = 0; axis < given->rank; ++axis) value->dims[axis] = given->shape[axis];
    if (given->data && !is("borrower")) value->hold = args->take_constant(args->context, i);
  }
  for (size_t i = 0; i < graph->node_count; ++i) {
    const PlaitNode* node = graph->nodes[i];
    program->steps[i] = (Step){kAdd, node->inputs[0], node->inputs[1], node->outputs[0]};
    if (strcmp(node->op, "matmul") == 0) program->steps[i].kind = kMultiply;
  }
}

static void release_program(PlaitProgram* program) {
  if (is("teardown")) program->device->has_released_a_program = 1;
  for (size_t i = 0; i < program->graph.value_count; ++i) {
    const PlaitHold hold = program->values[i].hold;
    if (hold.release != NULL) hold.release(hold.owner);
  }
  free(program->dims);
  free(program->inputs);
  free(program->outputs);
  free(program->values);
  free(program->steps);
  free(program);
}

static void describe(PlaitDescribeArgs* args) {
  const char* const names[] = {"add", "multiply"};
  for (size_t i = 0; i < args->program->graph.node_count; ++i)
    args->add_step(args->context, "", names[args->program->steps[i].kind]);
}

/* A stream needs nothing but its program. */
static void create_stream(PlaitCreateStreamArgs* args) {
  args->stream = (PlaitStream*)args->program;
}

static void release_stream(PlaitStream* stream) { (void)stream; }

static int64_t evaluate(const PlaitDim* dims, int64_t index, const int64_t* symbols) {
  const PlaitDim dim = dims[index];
  if (dim.kind == PLAIT_DIM_CONSTANT) return dim.lhs;
  if (dim.kind == PLAIT_DIM_SYMBOL) return symbols[dim.lhs];
  const int64_t a = evaluate(dims, dim.lhs, symbols);
  const int64_t b = evaluate(dims, dim.rhs, symbols);
  switch (dim.kind) {
    case PLAIT_DIM_ADD: return a + b;
    case PLAIT_DIM_MUL: return a * b;
    case PLAIT_DIM_FLOOR_DIV: return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case PLAIT_DIM_MIN: return a < b ? a : b;
    case PLAIT_DIM_MAX: return a > b ? a : b;
    default: return a == 1 ? b : a;
  }
}

static float* address(PlaitBuffer buffer) {
  return buffer.handle != NULL ? (float*)((char*)buffer.handle + buffer.offset) : NULL;
}

static int32_t run_member(const PlaitSubmitArgs* args, size_t position) {
  const PlaitProgram* program = (const PlaitProgram*)args->stream;
  const PlaitGraph* graph = &program->graph;
  const PlaitMember* member = args->members[position];
  const int32_t* cancelled = args->members[is("cancel_all") ? 0 : position]->cancelled;
  Tensor* tensors = calloc(graph->value_count, sizeof(Tensor));
  float** scratch = calloc(graph->node_count, sizeof(float*));
  for (size_t i = 0; i < graph->value_count; ++i) {
    const Value* value = &program->values[i];
    tensors[i] = (Tensor){(float*)value->constant, value->rank};
    for (size_t axis = 0; axis < value->rank; ++axis)
      tensors[i].shape[axis] = evaluate(program->dims, value->dims[axis], member->symbols);
  }
  for (size_t i = 0; i < graph->input_count; ++i)
    tensors[program->inputs[i]].data = address(member->inputs[i]);
  for (size_t i = 0; i < graph->output_count; ++i)
    tensors[program->outputs[i]].data = address(member->outputs[i]);
  size_t done = 0;
  for (; done < graph->node_count && __atomic_load_n(cancelled, __ATOMIC_RELAXED) == 0; ++done) {
    Step* step = &program->steps[done];
    Tensor* result = &tensors[step->result];
    if (result->data == NULL)
      result->data = scratch[done] = calloc(count_of(result) + 1, sizeof(float));
    if (step->kind == kMultiply) {
      multiply(&step->params, position, &tensors[step->a], &tensors[step->b], result);
    } else {
      add(&tensors[step->a], &tensors[step->b], result);
    }
    if (args->tracer != NULL) args->tracer->step(args->tracer->context, done, 0, 0);
  }
  for (size_t i = 0; i < done; ++i) free(scratch[i]);
  free(scratch);
  free(tensors);
  if (program->device->has_released_a_program) return PLAIT_UNAVAILABLE;
  if (is("strange_code")) return 77;
  return done == graph->node_count ? PLAIT_OK : PLAIT_CANCELLED;
}

static void submit(PlaitSubmitArgs* args) {
  if (is("crash")) raise(SIGSEGV);
  if (is("quit")) _exit(0);
  for (size_t i = 0; i < args->member_count; ++i) {
    const int32_t code = run_member(args, i);
    if (is("silent") && i > 0) continue;
    host()->set_status(args->members[i]->status, code, code == PLAIT_OK ? NULL : "it stopped");
  }
  while (is("hang")) pause();
}

/* A buffer starts at an offset, so a host that took a handle for an address would go wrong. */
static void allocate(PlaitAllocateArgs* args) {
  enum { kOffset = 64 };
  void* memory = malloc(kOffset + args->bytes);
  args->buffer = (PlaitBuffer){memory, kOffset, PLAIT_MEMORY_DEVICE};
  args->hold = (PlaitHold){memory, free};
}

static void copy(PlaitCopyArgs* args) {
  memcpy(address(args->to), address(args->from), args->bytes);
}

PlaitPlugin sample_table(void) {
  return (PlaitPlugin){.size = sizeof(PlaitPlugin),
                       .abi_version = PLAIT_ABI_VERSION,
                       .list_devices = list_devices,
                       .open_device = open_device,
                       .release_device = release_device,
                       .claim = claim,
                       .compile = compile,
                       .release_program = release_program,
                       .create_stream = create_stream,
                       .release_stream = release_stream,
                       .submit = submit,
                       .describe = describe,
                       .allocate = allocate,
                       .copy = copy};
}
