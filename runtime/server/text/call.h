#pragma once

#include <memory>
#include <stop_token>

#include "runtime/server/http_messages.h"
#include "runtime/server/protocol/json.h"
#include "runtime/server/service.h"

namespace plait::server {

using ErrorForm = HttpResponse (*)(const Failure&);

/// Has a version's text side answer the payload of a `TextModel::Call`, as one request to the
/// service, and runs the tensors that it asks for meanwhile. Never waits.
void call_text_model(Service& service, const std::shared_ptr<const Version>& version,
                     const TextRequestHead& head, const Body& payload, const std::stop_token& stop,
                     HttpReply reply, ErrorForm form);

}  // namespace plait::server
