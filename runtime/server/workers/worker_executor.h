#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/server/models/executor.h"
#include "runtime/server/options.h"

namespace plait::server {

/// Runs models in worker processes. `command` is what started this server, and each worker runs it
/// again with `--as-worker N`. Throws if one fails to start.
std::unique_ptr<Executor> make_worker_executor(const Options& options,
                                               std::vector<std::string> command);

}  // namespace plait::server
