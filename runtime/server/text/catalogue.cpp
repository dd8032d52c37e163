#include "runtime/server/text/catalogue.h"

#include <algorithm>

#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

using VersionPointer = std::shared_ptr<const Version>;

[[noreturn]] void reject_model(Status status, const std::string& message) {
  throw Failure(status, message, {.field = "model"});
}

/// Empty if its text routes are off.
std::string_view task_of(const Version& version) {
  if (!version.text) return {};
  return version.text->description().at("task").get_ref<const std::string&>();
}

std::string why_off(const Version& version) {
  return base::str(
      "model ", quote(version.model), " serves no text: ",
      version.text_failure ? version.text_failure->what() : "it has no tokenizer.json");
}

/// The newest version of each that has a tokenizer. Throws if there is none.
Versions text_models(const Service& service) {
  Versions versions;
  for (const VersionPointer& version : service.repository().all()) {
    if (!versions.empty() && versions.back()->model == version->model) versions.pop_back();
    if (version->text || version->text_failure) versions.push_back(version);
  }
  service.repository().check_open();
  if (versions.empty()) fail(Status::not_found, "no model of this server has a tokenizer.json");
  return versions;
}

VersionPointer named(const Service& service, const std::string& name) try {
  const std::size_t slash = name.rfind('/');
  const bool has_version = slash != name.npos && parse_number<int>(name.substr(slash + 1));
  if (!has_version) return service.repository().find(name, "").back();
  return service.repository().find(name.substr(0, slash), name.substr(slash + 1)).back();
} catch (const Failure& failure) {
  reject_model(failure.status(), failure.what());
}

void check_on(const Version& version) {
  if (version.text) return;
  reject_model(version.text_failure ? version.text_failure->status() : Status::invalid,
               why_off(version));
}

Json summary(const Version& version) {
  Json entry{{"id", version.model},
             {"object", "model"},
             {"created", version.loaded.time_since_epoch() / std::chrono::seconds(1)},
             {"owned_by", "plait"},
             {"task", version.text ? Json(task_of(version)) : Json()}};
  if (!version.text) entry["error"] = why_off(version);
  return entry;
}

}  // namespace

VersionPointer choose_text_model(const Service& service, const std::string& name,
                                 std::string_view route, std::span<const std::string_view> tasks,
                                 std::size_t preferred) {
  const auto has = [](const Version& version, std::span<const std::string_view> among) {
    return std::ranges::count(among, task_of(version)) > 0;
  };
  // Hugging Face's client writes this where it is given no name.
  const bool is_placeholder =
      name == "dummy" && std::ranges::count(service.repository().all(), name, &Version::model) == 0;
  if (!name.empty() && !is_placeholder) {
    VersionPointer version = named(service, name);
    check_on(*version);
    if (has(*version, tasks)) return version;
    reject_model(Status::invalid, base::str("model ", quote(name), " is for ", task_of(*version),
                                            ", and does not serve /", route));
  }
  const Versions all = text_models(service);
  for (const auto among : {tasks.first(preferred), tasks}) {
    Versions able = all;
    std::erase_if(able, [&](const auto& version) { return !has(*version, among); });
    if (able.size() == 1) return able[0];
    std::vector<std::string_view> names;
    for (const auto& version : able) names.push_back(version->model);
    if (names.empty()) continue;
    reject_model(Status::invalid, base::str("several models serve /", route, ", so name one of ",
                                            names, " as 'model', in the body or the query"));
  }
  std::string causes;
  Status status = Status::invalid;
  for (const auto& version : all) {
    if (!version->text && version->text_failure->status() == Status::unavailable)
      status = Status::unavailable;
    causes +=
        "; " + (version->text ? base::str(quote(version->model), " is for ", task_of(*version))
                              : why_off(*version));
  }
  reject_model(status, base::str("no model serves /", route, causes));
}

Json openai_models(const Service& service) {
  Json list = Json::array();
  for (const auto& version : text_models(service)) list.push_back(summary(*version));
  return {{"object", "list"}, {"data", list}};
}

Json openai_model(const Service& service, const std::string& name) {
  return summary(*named(service, name));
}

Json tei_info(const Service& service, const std::string& name) {
  const Versions all = text_models(service);
  const auto rank = [](const VersionPointer& version) {
    return std::pair(version->text == nullptr, version->runnable == nullptr);
  };
  const VersionPointer version =
      name.empty() ? std::ranges::min(all, {}, rank) : named(service, name);
  check_on(*version);
  const Options& options = service.options();
  Json info = version->text->description();
  info["served_model_name"] = version->model;
  info["max_concurrent_requests"] = options.queue_limit;
  info["tokenization_workers"] = std::max(options.workers, 1);
  info["version"] = plait::version();
  for (const auto& each : all) info["models"].push_back(summary(*each));
  return info;
}

}  // namespace plait::server
