#pragma once

#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "runtime/server/text/call.h"

// The routes of OpenAI, of Cohere and Jina, and of text-embeddings-inference.
namespace plait::server {

/// That of the protocol that the target belongs to, KServe's included.
ErrorForm error_form(std::string_view target);

/// Returns false if the path is none of these. Otherwise it replies, perhaps later, or throws. It
/// never waits.
bool route_text(Service& service, HttpRequest& request, std::span<const std::string> path,
                const std::stop_token& stop, const HttpReply& reply);

}  // namespace plait::server
