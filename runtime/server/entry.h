#pragma once

#include <cstddef>

#include "plait/export.h"

// All that libplait_server.so exports, for the command line and the Python package of the same
// build, which load it only to serve. `arguments` are those of `plait serve`. `launcher` is the
// command that takes the same arguments to `plait_server_main`: workers are started with it.
// With `--for-text COUNT NUMBER`, it must run plait/_routes/process.py instead. Both
// lists end with a null.
extern "C" {

struct PlaitServer;

/// Serves until SIGTERM or SIGINT, and returns the exit status. Errors go to standard error.
PLAIT_API int plait_server_main(const char* const* launcher, const char* const* arguments);

/// Returns once the models are loaded, with the HTTP and the gRPC port in `ports`. After a failure
/// it returns null, with the cause in `error` and an `ErrorCode` in `code`.
PLAIT_API PlaitServer* plait_server_start(const char* const* launcher, const char* const* arguments,
                                          int* ports, int* code, char* error,
                                          std::size_t error_size);

/// Drains the server, and frees it. It keeps to `--drain-timeout`: a kernel or a load that is still
/// running then is left to end in the background, and does not hold up the process's exit.
PLAIT_API void plait_server_stop(PlaitServer* server);
}
