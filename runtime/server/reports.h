#pragma once

#include <string>

#include "runtime/server/protocol/json_value.h"
#include "runtime/server/service.h"

// The replies that describe the server, in the shapes of KServe v2 and of Triton's extensions.
namespace plait::server {

Json server_metadata();
Json model_metadata(const Repository& repository, const std::string& model,
                    const std::string& version);
Json model_config(const Version& version);
Json model_statistics(const Versions& versions);
Json repository_index(const Repository& repository, bool only_ready);

/// In Prometheus's text format.
std::string metrics(const Service& service);

}  // namespace plait::server
