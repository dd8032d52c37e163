#pragma once

#include "runtime/server/http_messages.h"

namespace plait::server {

/// In OpenAI's form, which Cohere's and Jina's clients take too.
HttpResponse openai_error(const Failure& failure);
/// In the form, and with the statuses, of text-embeddings-inference.
HttpResponse tei_error(const Failure& failure);

}  // namespace plait::server
