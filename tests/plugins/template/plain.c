/* Operators in plain C, written against plait/kernels.h alone. */
#include "plait/kernels.h"

static void run(PlaitRunArgs* args) {
  const float* x = args->inputs[0];
  float* y = args->outputs[0];
  for (int64_t i = 0; i < args->output_shapes[0].sizes[0]; ++i) y[i] = 2 * x[i];
}

static void infer(PlaitNodeArgs* args) { args->add_output(args->context, args->inputs[0]); }

static void lower(PlaitNodeArgs* args) {
  const PlaitStep step = {.size = sizeof(PlaitStep), .run = run};
  args->set_step(args->context, &step);
}

static void forget(PlaitNodeArgs* args) { (void)args; }

static const PlaitOperator kForgetful = {{sizeof(PlaitOperator), NULL, PLAIT_EXTENSION_OPERATOR},
                                         NULL,
                                         "test",
                                         "Forgetful",
                                         infer,
                                         forget};
static const PlaitOperator kDouble = {
    {sizeof(PlaitOperator), &kForgetful.base, PLAIT_EXTENSION_OPERATOR},
    NULL,
    "test",
    "Double",
    infer,
    lower};
static const PlaitPlugin kPlugin = {sizeof(PlaitPlugin), &kDouble.base, PLAIT_ABI_VERSION};

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  (void)host;
  return &kPlugin;
}
