#pragma once

namespace plait::cpu {

/// The instruction set that the kernels run on, such as "AVX2".
const char* target_name();

/// Whether integer matmuls use VNNI.
bool has_vnni();

}  // namespace plait::cpu
