#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/server/options.h"
#include "runtime/server/text/text_model.h"

namespace plait::server {

/// Tokenizers, chat templates and logits processors are Python's, so they live in processes that
/// run plait/_routes/process.py: one for each worker, and at least one. The first load starts them.
/// `launcher` is as in entry.h. `executor` must outlive the loads.
std::unique_ptr<TextHost> make_text_processes(const Options& options,
                                              std::vector<std::string> launcher,
                                              Executor& executor);

}  // namespace plait::server
