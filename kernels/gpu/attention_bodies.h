#pragma once

#include <string_view>

#include "kernels/gpu/attention.h"

namespace plait::gpu::kernels {

/// The loops of attention, for `attention_source`. The group has `part` of the columns or of the
/// keys, for the queries from `top` on. The weights are relative to the highest score so far, and
/// earlier sums shrink when that rises.
std::string_view attention_body(AttentionForm::Method method);

}  // namespace plait::gpu::kernels
