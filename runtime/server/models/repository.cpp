#include "runtime/server/models/repository.h"

#include <algorithm>
#include <semaphore>

#include "runtime/server/log.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

/// A worker that dies while it loads says nothing about the model, unless that goes on.
constexpr int kRetries = 2;
/// After 1 s, 2 s, 4 s and so on.
constexpr int kTextRetries = 8;

std::string state_of(const Inventory& inventory) {
  std::string state;
  for (const auto& [number, version] : inventory.versions)
    state += base::str(number, ":", version.stamp);
  return state;
}

std::shared_ptr<const Version> numbered(const Versions& versions, const std::string& number) {
  const auto found = std::ranges::find(versions, number, &Version::number);
  return found == versions.end() ? nullptr : *found;
}

std::vector<std::string> numbers_of(const Versions& versions) {
  std::vector<std::string> numbers;
  for (const auto& version : versions) numbers.push_back(version->number);
  return numbers;
}

}  // namespace

void Repository::start(Clock::duration interval) {
  const auto ended = std::make_shared<std::binary_semaphore>(0);
  std::optional<Failure> failure;
  const auto load_all = [this] {
    for (const auto& [model, place] : sources_.list()) update(model, place, false);
  };
  in_turn(load_all, [&failure, ended](std::optional<Failure> result) {
    failure = std::move(result);
    ended->release();
  });
  ended->acquire();
  if (failure) throw Failure(*failure);
  started_ = true;
  if (interval.count() > 0) changes_.after(interval, [this, interval] { poll(interval); });
}

void Repository::refuse_changes() {
  closed_ = true;
  std::unique_lock lock(mutex_);
  const auto open = std::exchange(open_changes_, {});
  lock.unlock();
  for (const auto& [number, done] : open) {
    done(Failure(Status::unavailable, "the server shut down before the request ended"));
  }
}

void Repository::close() {
  refuse_changes();
  changes_.finish();
  std::map<std::string, Entry> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(entries_);
}

void Repository::check_open() const {
  if (closed_) fail(Status::unavailable, "the server is shutting down");
  if (!started_) fail(Status::unavailable, "the server is still loading its models");
}

Versions Repository::find(const std::string& model, const std::string& version) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(model);
  if (found == entries_.end()) {
    check_open();
    std::vector<std::string_view> names;
    for (const auto& [name, entry] : entries_) {
      if (!entry.versions.empty()) names.push_back(name);
    }
    fail(Status::not_found, "there is no model ", quote(model), "; the models are ", names);
  }
  const Entry& entry = found->second;
  if (entry.versions.empty()) {
    fail(Status::not_found, "model ", quote(model), " is not loaded: ", entry.reason);
  }
  if (version.empty()) return entry.versions;
  if (auto wanted = numbered(entry.versions, version)) return {std::move(wanted)};
  fail(Status::not_found, "model ", quote(model), " has no version ", quote(version),
       "; its versions are ", numbers_of(entry.versions));
}

Versions Repository::all() const {
  Versions versions;
  const std::lock_guard lock(mutex_);
  for (const auto& [model, entry] : entries_) {
    versions.insert(versions.end(), entry.versions.begin(), entry.versions.end());
  }
  return versions;
}

std::vector<Repository::Listing> Repository::index() const {
  auto places = sources_.list();
  std::vector<Listing> listings;
  const std::lock_guard lock(mutex_);
  for (const auto& [model, entry] : entries_) {
    places.erase(model);
    for (const auto& version : entry.versions) {
      const bool tells_of_text = entry.reason.empty() && version->text_failure;
      listings.push_back({model, version->number, true,
                          tells_of_text
                              ? base::str("it serves no text: ", version->text_failure->what())
                              : entry.reason});
    }
    if (entry.versions.empty()) listings.push_back({.model = model, .reason = entry.reason});
  }
  for (const auto& [model, place] : places) listings.push_back({model, "", false, "not loaded"});
  return listings;
}

void Repository::load(const std::string& model, Done done) {
  in_turn([this, model] { update(model, place_of(model), false); }, std::move(done));
}

void Repository::unload(const std::string& model, Done done) {
  const auto change = [this, model] {
    if (entry_of(model).versions.empty()) place_of(model);
    replace(model, Entry{.reason = "unloaded", .unloaded = true});
  };
  in_turn(change, std::move(done));
}

void Repository::in_turn(std::function<void()> change, Done done) {
  std::unique_lock lock(mutex_);
  if (closed_) {
    lock.unlock();
    return done(Failure(Status::unavailable, "the server is shutting down"));
  }
  const std::uint64_t number = ++last_change_;
  open_changes_[number] = std::move(done);
  lock.unlock();
  changes_.post([this, change = std::move(change), number] {
    if (closed_) return;
    std::optional<Failure> failure;
    try {
      change();
    } catch (...) {
      failure = current_failure();
    }
    std::unique_lock open_lock(mutex_);
    const auto open = open_changes_.extract(number);
    open_lock.unlock();
    if (open) open.mapped()(std::move(failure));
  });
}

Place Repository::place_of(const std::string& model) const {
  const auto places = sources_.list();
  if (const auto found = places.find(model); found != places.end()) return found->second;
  fail(Status::not_found, "there is no model ", quote(model), " in the model folder");
}

void Repository::update(const std::string& model, const Place& place, bool polling) {
  Entry entry = entry_of(model);
  if (polling && entry.unloaded) return;
  std::optional<Failure> failure;
  Inventory inventory;
  std::string state;
  try {
    inventory = take_inventory(place);
    state = state_of(inventory);
  } catch (...) {
    failure = current_failure();
    state = failure->what();
  }
  const bool unchanged = polling && state == entry.tried;
  if (unchanged && entry.retries == 0) return;
  try {
    if (!failure) entry.versions = load_versions(model, inventory, entry.versions);
  } catch (...) {
    failure = current_failure();
  }
  const bool may_pass = failure && failure->status() == Status::unavailable;
  entry.retries = !may_pass ? 0 : unchanged ? entry.retries - 1 : kRetries;
  entry.tried = state;
  entry.reason = failure ? base::str("it failed to load: ", failure->what()) : "";
  entry.unloaded = false;
  const bool awaits_text = entry.awaits_text;
  replace(model, std::move(entry));
  if (!awaits_text) retry_text(model, 0);
  if (!failure) return;
  log("error", "load_failed", {{"model", model}, {"error", failure->what()}});
  fail(failure->status(), "cannot load model ", quote(model), ": ", failure->what());
}

Versions Repository::load_versions(const std::string& model, const Inventory& inventory,
                                   const Versions& old) {
  const ModelConfig& config = inventory.config;
  std::vector<std::string> ignored = config.ignored;
  if (!config.name.empty() && config.name != model) ignored.emplace_back("name");
  for (const std::string& field : ignored) {
    log("warning", "config_ignored", {{"model", model}, {"field", field}});
  }
  Versions versions;
  for (const auto& [value, found] : inventory.versions) {
    const std::string number = std::to_string(value);
    const std::shared_ptr<const Version> before = numbered(old, number);
    const bool is_same = before && before->stamp == found.stamp;
    if (is_same && !before->text_failure) {
      versions.push_back(before);
      continue;
    }
    Version version = load_version(model, number, found, config, is_same ? before.get() : nullptr);
    // Text that works must not give way to text that does not.
    const std::shared_ptr<const Version> replaced = before || old.empty() ? before : old.back();
    if (version.text_failure && replaced && replaced->text) throw Failure(*version.text_failure);
    version.statistics = before ? before->statistics : std::make_shared<Statistics>();
    versions.push_back(std::make_shared<Version>(std::move(version)));
  }
  return versions;
}

Version Repository::load_version(const std::string& model, const std::string& number,
                                 const Inventory::Version& found, const ModelConfig& config,
                                 const Version* same) {
  Version version{model, number, found.stamp, config, nullptr, Interface({}, {})};
  const bool has_text = !found.text_source.empty();
  const bool is_generative = has_text && is_decoder(found.file);
  // A config that lists tensors is for KServe's clients.
  if (is_generative && config.inputs.empty() && config.outputs.empty()) {
    text_.make_room(true);
    if (load_text(version, {found.text_source, found.file})) return version;
    const Status status = version.text_failure->status();
    const bool lacks_something = status == Status::unavailable || status == Status::not_found;
    if (!lacks_something && !found.is_numbered) throw Failure(*version.text_failure);
  }
  text_.make_room(false);
  ModelSpec spec{found.file, config.instance_groups};
  for (const ConfigTensor& output : config.outputs) spec.outputs.push_back(output.name);
  version.runnable = same != nullptr ? same->runnable : executor_.load(spec);
  version.interface = Interface(version.runnable->ports(), config);
  if (has_text && !is_generative)
    load_text(version, {found.text_source, found.file, &version.runnable->ports()});
  return version;
}

bool Repository::load_text(Version& version, const TextSpec& spec) try {
  version.text = text_.load(spec);
  return true;
} catch (...) {
  version.text_failure = current_failure();
  log("warning", "text_off",
      {{"model", version.model},
       {"version", version.number},
       {"error", version.text_failure->what()}});
  return false;
}

void Repository::retry_text(const std::string& model, int attempt) {
  const auto is_unavailable = [](const auto& version) {
    return version->text_failure && version->text_failure->status() == Status::unavailable;
  };
  const bool is_due =
      attempt < kTextRetries && std::ranges::any_of(entry_of(model).versions, is_unavailable);
  if (const std::lock_guard lock(mutex_); entries_.contains(model))
    entries_[model].awaits_text = is_due;
  if (!is_due) return;
  changes_.after(std::chrono::seconds(1 << attempt), [this, model, attempt] {
    try {
      const Place place = place_of(model);
      const Entry entry = entry_of(model);
      if (!closed_ && !entry.unloaded && state_of(take_inventory(place)) == entry.tried)
        update(model, place, false);
    } catch (const std::exception& error) {
      log("warning", "text_off", {{"model", model}, {"error", error.what()}});
    }
    retry_text(model, attempt + 1);
  });
}

void Repository::poll(Clock::duration interval) {
  try {
    const auto places = sources_.list();
    poll_failure_.clear();
    for (const auto& [model, place] : places) {
      try {
        if (!closed_) update(model, place, true);
      } catch (const Failure&) {
        continue;  // It is in the log and in the index.
      }
    }
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const std::string model = (entry++)->first;
      if (!places.contains(model)) replace(model, std::nullopt);
    }
  } catch (const std::exception& error) {
    if (std::exchange(poll_failure_, error.what()) != error.what()) {
      log("error", "poll_failed", {{"error", error.what()}});
    }
  }
  changes_.after(interval, [this, interval] { poll(interval); });
}

Repository::Entry Repository::entry_of(const std::string& model) const {
  const auto found = entries_.find(model);
  return found == entries_.end() ? Entry() : found->second;
}

void Repository::replace(const std::string& model, std::optional<Entry> entry) {
  const Versions before = entry_of(model).versions;
  const Versions after = entry ? entry->versions : Versions();
  if (const std::lock_guard lock(mutex_); entry) {
    entries_[model] = std::move(*entry);
  } else {
    entries_.erase(model);
  }
  for (const auto& version : after) {
    const std::shared_ptr<const Version> earlier = numbered(before, version->number);
    if (earlier && earlier->stamp == version->stamp && earlier->text == version->text) continue;
    log("info", "loaded", {{"model", model}, {"version", version->number}});
  }
  for (const auto& version : before) {
    if (numbered(after, version->number)) continue;
    log("info", "unloaded", {{"model", model}, {"version", version->number}});
  }
}

}  // namespace plait::server
