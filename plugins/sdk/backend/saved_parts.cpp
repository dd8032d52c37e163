#include "plugins/sdk/backend/saved_parts.h"

#include "base/fault.h"

namespace plait::sdk {

ir::Bytes SavedParts::next(std::size_t bytes, const std::function<ir::Bytes()>& make) {
  if (!restoring_) parts_.push_back({make(), bytes});
  if (next_ == parts_.size() || parts_[next_].bytes != bytes)
    base::fail(base::Code::invalid_model, "saved part ", next_, " does not fit the graph");
  return parts_[next_++].data;
}

}  // namespace plait::sdk
