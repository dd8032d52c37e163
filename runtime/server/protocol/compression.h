#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "runtime/server/protocol/body.h"

namespace plait::server {

/// Decompresses a body in the gzip or the zlib format, to at most `limit` bytes.
std::string inflated(std::string_view compressed, std::size_t limit);

/// In the gzip format, or else in zlib's.
std::string deflated(const Body& body, bool as_gzip);

}  // namespace plait::server
