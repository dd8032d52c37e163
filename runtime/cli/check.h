#pragma once

#include "runtime/cli/model_options.h"

namespace plait::cli {

/// Compares a device's outputs with those of `reference`. If they differ, it throws an error that
/// names the first node of the model at which they do.
void check_against_reference(const ModelOptions& options, const Tensors& inputs,
                             const Tensors& outputs);

}  // namespace plait::cli
