/* Embeds one sentence through the C API, at once and then with a callback. */
#include <plait/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(PlaitError* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", plait_error_message(error));
  plait_release_error(error);
  exit(1);
}

static void print_state(PlaitRequest* request, void* label) {
  check(plait_wait(request));
  printf("%s %f\n", (const char*)label, *(const float*)plait_output(request, 0)->data);
}

int main(void) {
  const PlaitModelSource source = {.size = sizeof(source), .path = "hf:Xenova/all-MiniLM-L6-v2"};
  PlaitModel* model = NULL;
  check(plait_compile(&source, &model));

  /* The token ids of "hello world", the attention mask and the token types. */
  const int64_t values[3][4] = {{101, 7592, 2088, 102}, {1, 1, 1, 1}, {0, 0, 0, 0}};
  const int64_t shape[] = {1, 4};
  PlaitTensor tensors[3];
  const PlaitTensor* inputs[3];
  for (size_t i = 0; i < 3; ++i) {
    const PlaitPort* port = plait_model_input(model, i);
    tensors[i] = (PlaitTensor){sizeof(PlaitTensor), port->name,       port->dtype, 2, shape,
                               values[i],           sizeof(values[i])};
    inputs[i] = &tensors[i];
  }

  PlaitInferArgs args = {.size = sizeof(args), .inputs = inputs, .input_count = 3};
  PlaitRequest* request = NULL;
  check(plait_infer(model, &args, &request));
  print_state(request, "inferred");
  plait_release_request(request);

  args.on_done = print_state;
  args.context = "submitted";
  check(plait_submit(model, &args, &request));
  check(plait_wait(request));
  plait_release_request(request);
  plait_release_model(model);
  return 0;
}
