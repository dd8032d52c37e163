#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/server/models/interface.h"
#include "runtime/server/models/sources.h"
#include "runtime/server/models/statistics.h"
#include "runtime/server/text/text_model.h"
#include "runtime/server/timer_queue.h"

namespace plait::server {

/// One version of one model. Requests hold it, so it outlives its place in the repository.
struct Version {
  std::string model;
  std::string number;
  std::string stamp;
  ModelConfig config;
  /// Null for a decoder with a tokenizer.
  std::shared_ptr<Runnable> runnable;
  Interface interface;
  /// Kept when the same number is loaded again.
  std::shared_ptr<Statistics> statistics;
  /// A model with a tokenizer has its text side, or the cause why not.
  std::shared_ptr<TextModel> text;
  std::optional<Failure> text_failure;
  std::chrono::system_clock::time_point loaded = std::chrono::system_clock::now();

  // As in `Runnable`.
  int queued() const { return (runnable ? runnable->queued() : 0) + (text ? text->queued() : 0); }
  void check_ready() const { runnable ? runnable->check_ready() : text->check_ready(); }
};

using Versions = std::vector<std::shared_ptr<const Version>>;

/// The models that are served, and the thread that changes them. Any thread may use it.
class Repository {
 public:
  using Done = std::function<void(std::optional<Failure>)>;

  struct Listing {
    std::string model;
    std::string version;
    bool ready = false;
    std::string reason;
  };

  Repository(Sources sources, Executor& executor, TextHost& text)
      : sources_(std::move(sources)), executor_(executor), text_(text) {}

  /// Loads every model, or throws the first failure. Then looks for changes at that interval,
  /// unless it is 0.
  void start(Clock::duration poll);
  /// Fails the loads and unloads that are open, and all that follow. It does not wait.
  void refuse_changes();
  /// The same, and then waits for a load that has begun, and drops all models.
  void close();

  /// The oldest first: the one that is named, or all. Throws unless there is one.
  Versions find(const std::string& model, const std::string& version) const;
  Versions all() const;
  std::vector<Listing> index() const;
  /// Throws while models are missing because the server starts or stops.
  void check_open() const;

  /// Serves what the disk holds now. Unless all of that loads, what was served before stays.
  void load(const std::string& model, Done done);
  void unload(const std::string& model, Done done);

 private:
  struct Entry {
    Versions versions;
    /// Why the model is not served, or not as the disk has it.
    std::string reason;
    /// Polling leaves it alone.
    bool unloaded = false;
    /// What the disk held at the last attempt, and how many more polling may make on that.
    std::string tried;
    int retries = 0;
    bool awaits_text = false;
  };

  void in_turn(std::function<void()> change, Done done);
  Place place_of(const std::string& model) const;
  void update(const std::string& model, const Place& place, bool polling);
  Versions load_versions(const std::string& model, const Inventory& inventory, const Versions& old);
  Version load_version(const std::string& model, const std::string& number,
                       const Inventory::Version& found, const ModelConfig& config,
                       const Version* same);
  /// Returns whether it could. A failure switches off only the text routes.
  bool load_text(Version& version, const TextSpec& spec);
  /// While the files stay the same, tries a few more times to load text that was unavailable.
  void retry_text(const std::string& model, int attempt);
  void poll(Clock::duration interval);
  Entry entry_of(const std::string& model) const;
  void replace(const std::string& model, std::optional<Entry> entry);

  const Sources sources_;
  Executor& executor_;
  TextHost& text_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> closed_ = false;
  mutable std::mutex mutex_;
  /// Only the timers' thread changes it.
  std::map<std::string, Entry> entries_;
  std::string poll_failure_;
  /// Those who wait for a change, in order.
  std::map<std::uint64_t, Done> open_changes_;
  std::uint64_t last_change_ = 0;
  TimerQueue changes_;
};

}  // namespace plait::server
