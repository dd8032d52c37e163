#pragma once

#include <string>

#include "plait/model.h"

namespace plait::generate {

/// What goes wrong if a step of the decoder has several tokens; empty if nothing does. A file for
/// later tokens, or that branch of a merged one, may have been traced on one token, and then has no
/// causal mask. Throws if a step with one fails.
std::string probe_prefill(const Model& decoder);

}  // namespace plait::generate
