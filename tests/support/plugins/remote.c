/* The device "remote" is written in plain C against the ABI alone, and has memory of its own: its
 * buffers start at an offset, so a host that took a handle for an address would get wrong numbers.
 * It runs one chain of `neg` on f32. Its profile reports a step once for each group. */
#include <stdlib.h>
#include <string.h>

#include "plait/plugin.h"

struct PlaitProgram {
  float sign;
};

struct PlaitStream {
  float sign;
};

/* What lies before a buffer's offset. */
typedef struct Header {
  size_t bytes;
  size_t unused;
} Header;

static const PlaitHost* host_of(const PlaitHost* given) {
  static const PlaitHost* host;
  if (host == NULL) host = given;
  return host;
}

static char* address(PlaitBuffer buffer) { return (char*)buffer.handle + buffer.offset; }

static void list_devices(PlaitListDevicesArgs* args) {
  args->add(args->context, "remote:0", "For tests", 1, 0);
  args->add(args->context, "remote:1", "it is unplugged", 0, 0);
}

static void open_device(PlaitOpenDeviceArgs* args) { args->memory = PLAIT_MEMORY_DEVICE; }
static void release_device(PlaitDevice* device) { (void)device; }

static void claim(PlaitClaimArgs* args) {
  for (size_t i = 0; i < args->graph->node_count; ++i) {
    if (strcmp(args->graph->nodes[i]->op, "neg") != 0)
      args->decline(args->context, i, "it only negates");
  }
}

static void compile(PlaitCompileArgs* args) {
  args->program = malloc(sizeof(PlaitProgram));
  args->program->sign = args->graph->node_count % 2 == 0 ? 1.0F : -1.0F;
}

static void release_program(PlaitProgram* program) { free(program); }
static void describe(PlaitDescribeArgs* args) { args->add_step(args->context, "", "negate"); }

static void create_stream(PlaitCreateStreamArgs* args) {
  args->stream = malloc(sizeof(PlaitStream));
  args->stream->sign = args->program->sign;
}

static void release_stream(PlaitStream* stream) { free(stream); }

static void submit(PlaitSubmitArgs* args) {
  for (size_t m = 0; m < args->member_count; ++m) {
    const PlaitMember* member = args->members[m];
    if (member->inputs[0].memory != PLAIT_MEMORY_DEVICE ||
        member->outputs[0].memory != PLAIT_MEMORY_DEVICE) {
      host_of(NULL)->set_status(member->status, PLAIT_INTERNAL, "got host memory");
      continue;
    }
    const float* in = (const float*)address(member->inputs[0]);
    float* out = (float*)address(member->outputs[0]);
    const size_t count = ((const Header*)member->inputs[0].handle)->bytes / sizeof(float);
    for (size_t i = 0; i < count; ++i) out[i] = args->stream->sign * in[i];
    host_of(NULL)->set_status(member->status, PLAIT_OK, NULL);
  }
  if (args->tracer != NULL) args->tracer->step(args->tracer->context, 0, 0, 0);
}

static void allocate(PlaitAllocateArgs* args) {
  if (args->bytes > 4096) {
    host_of(NULL)->set_status(args->status, PLAIT_OUT_OF_MEMORY, "the device has 4096 bytes");
    return;
  }
  Header* header = malloc(sizeof(Header) + args->bytes);
  header->bytes = args->bytes;
  args->buffer = (PlaitBuffer){header, sizeof(Header), PLAIT_MEMORY_DEVICE};
  args->hold = (PlaitHold){header, free};
}

static void copy(PlaitCopyArgs* args) {
  memcpy(address(args->to), address(args->from), args->bytes);
}

static const PlaitPlugin kPlugin = {
    .size = sizeof(PlaitPlugin),
    .abi_version = PLAIT_ABI_VERSION + VERSIONS_AHEAD,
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
    .copy = copy,
};

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  host_of(host);
  return &kPlugin;
}
