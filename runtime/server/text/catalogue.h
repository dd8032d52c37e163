#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/server/service.h"

// Which of the repository's models serve text, and for what task.
namespace plait::server {

/// The version that `name` stands for, as NAME or NAME/VERSION. Without a name it is the only
/// model with one of the first `preferred` tasks, or else with any of them. Throws unless it can
/// serve one of the tasks.
std::shared_ptr<const Version> choose_text_model(const Service& service, const std::string& name,
                                                 std::string_view route,
                                                 std::span<const std::string_view> tasks,
                                                 std::size_t preferred);

/// For /v1/models, and /v1/models/NAME.
Json openai_models(const Service& service);
Json openai_model(const Service& service, const std::string& name);
/// For /info: the model of that name or else the first, and each model's task.
Json tei_info(const Service& service, const std::string& name);

}  // namespace plait::server
