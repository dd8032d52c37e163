#pragma once

// The whole public API. Later releases may add enumerators, and fields anywhere in a struct, so
// initialise options by their names. What lies in `plait::core` and `plait::generate` is private.
#include "plait/core.h"      // IWYU pragma: export
#include "plait/error.h"     // IWYU pragma: export
#include "plait/generate.h"  // IWYU pragma: export
#include "plait/log.h"       // IWYU pragma: export
#include "plait/model.h"     // IWYU pragma: export
#include "plait/request.h"   // IWYU pragma: export
#include "plait/tensor.h"    // IWYU pragma: export
