#pragma once

namespace plait::cpu {

/// The instruction set that the kernels run on, such as "AVX2".
const char* target_name();

}  // namespace plait::cpu
