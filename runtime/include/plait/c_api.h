/* Plait for C, and for languages that call C. Link to libplait.
 *
 * It grows as plait/plugin.h does: set `size` to the sizeof of a struct that you pass, and zero the
 * fields that you do not use. Element types are numbered as in ONNX, and texts are UTF-8.
 *
 * A function that can fail returns null or an error, which the caller releases. It then leaves
 * nothing else to release. Arguments are borrowed until the call returns, unless stated. Any thread
 * may call any function, several at once. Releasing null does nothing.
 */
#ifndef PLAIT_C_API_H
#define PLAIT_C_API_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */
#include <stddef.h>
#include <stdint.h>

#include "plait/export.h"
#include "plait/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct PlaitError PlaitError;
typedef struct PlaitModel PlaitModel;
typedef struct PlaitRequest PlaitRequest;

/* "MAJOR.MINOR.PATCH" */
PLAIT_API const char* plait_version(void);

/* A PlaitCode. */
PLAIT_API int32_t plait_error_code(const PlaitError* error);
/* Names the cause, and lives as long as the error. */
PLAIT_API const char* plait_error_message(const PlaitError* error);
PLAIT_API void plait_release_error(PlaitError* error);

typedef struct PlaitModelSource {
  size_t size;
  /* An ONNX file or hf:OWNER/REPO[/FILE]; or null, and the content of an ONNX file. */
  const char* path;
  const void* bytes;
  size_t byte_count;
  /* Each is "name=value", such as "threads=4". */
  const char* const* options;
  size_t option_count;
} PlaitModelSource;

PLAIT_API PlaitError* plait_compile(const PlaitModelSource* source, PlaitModel** model);
/* Waits for its requests, unless a callback calls it. They finish either way. */
PLAIT_API void plait_release_model(PlaitModel* model);

typedef struct PlaitPort {
  size_t size;
  const char* name;
  int32_t dtype;
  /* -1 where it is open, and for an optional. */
  int32_t rank;
  /* By axis: its size or -1, and its name or "". */
  const int64_t* shape;
  const char* const* axis_names;
} PlaitPort;

/* Null past the last. They live as long as the model. */
PLAIT_API const PlaitPort* plait_model_input(const PlaitModel* model, size_t index);
PLAIT_API const PlaitPort* plait_model_output(const PlaitModel* model, size_t index);

/* An element of a tensor of strings. */
typedef struct PlaitText {
  const char* data;
  size_t length;
} PlaitText;

/* Dense and row-major, on the host. An element of under 8 bits, or a bool, takes a byte. */
typedef struct PlaitTensor {
  size_t size;
  const char* name;
  int32_t dtype;
  size_t rank;
  const int64_t* shape;
  const void* data;
  size_t byte_count;
} PlaitTensor;

typedef struct PlaitInferArgs {
  size_t size;
  /* Their elements are not copied: leave them as they are until the request has finished. */
  const PlaitTensor* const* inputs;
  size_t input_count;
  /* A request of higher priority goes first. */
  int32_t priority;
  /* For plait_submit, and may be null. Called once when the request has ended in any way, on one of
   * Plait's threads or on the one that submits or cancels it. The request is valid during the call
   * even if it has been released. */
  void (*on_done)(PlaitRequest* request, void* context);
  void* context;
} PlaitInferArgs;

/* Runs a request, and gives it once it has succeeded. */
PLAIT_API PlaitError* plait_infer(const PlaitModel* model, const PlaitInferArgs* args,
                                  PlaitRequest** request);
/* Queues a request, and waits only for room in the queue. Inputs that do not fit the model fail it
 * in plait_wait. If this returns an error, on_done is not called. */
PLAIT_API PlaitError* plait_submit(const PlaitModel* model, const PlaitInferArgs* args,
                                   PlaitRequest** request);
/* Waits for the request and its on_done, and gives its error. In on_done it does not wait. */
PLAIT_API PlaitError* plait_wait(PlaitRequest* request);
/* The request then fails with PLAIT_CANCELLED, unless it has finished. */
PLAIT_API void plait_cancel(PlaitRequest* request);
/* Waits as plait_wait does. Null past the last output, and if the request has failed. It lives as
 * long as the request. For an optional without a value, its dtype is 0. */
PLAIT_API const PlaitTensor* plait_output(PlaitRequest* request, size_t index);
/* Does not cancel it. */
PLAIT_API void plait_release_request(PlaitRequest* request);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
