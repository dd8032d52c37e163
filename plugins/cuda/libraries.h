// Where NVIDIA's libraries are looked for: on the loader's path, among pip's packages beside
// Plait's own, and in /usr/local/cuda.
#pragma once

#include <string_view>

#include "plugins/gpu/library.h"

namespace plait::cuda {

/// One of the toolkit's, such as "nvrtc", in the latest major version that suits the driver and the
/// devices. The driver must have started.
gpu::Library toolkit_library(std::string_view name);

gpu::Library cudnn_library();

}  // namespace plait::cuda
