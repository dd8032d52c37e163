#include "runtime/server/text/processes.h"

#include <algorithm>
#include <mutex>

#include "base/machine.h"
#include "graph/onnx/files/model_files.h"
#include "runtime/hub/model_name.h"
#include "runtime/hub/text_files.h"
#include "runtime/server/models/sources.h"
#include "runtime/server/protocol/inference.h"
#include "runtime/server/workers/pool.h"

namespace plait::server {
namespace {

/// A process that dies while it loads says nothing about the model, unless that goes on.
constexpr int kRetries = 2;

Json ports_of(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports)
    list.push_back({port.name, datatype_of(port.type).name, port.shape ? port.shape->size() : 0});
  return list;
}

/// JSON, a null, and the content of the files that it lists. So a process that replaces another
/// gets the same files, whatever has become of them.
Body payload_of(const TextSpec& spec, Json settings) {
  const hub::ModelPlace place = hub::locate(spec.source);
  Json files = Json::array();
  Body contents;
  for (const auto& [name, path, error] : hub::text_files(place)) {
    Json& file = files.emplace_back(Json{{"name", name}});
    if (error) file["error"] = {error->what(), static_cast<int>(error->code())};
    if (!path) continue;
    try {
      const Body content(read_file(*path));
      file["size"] = content.size();
      contents.add(content);
    } catch (const Failure& failure) {
      file["error"] = {failure.what(), static_cast<int>(ErrorCode::invalid_model)};
    }
  }
  settings["place"] = place.label;
  const auto on_hub = hub::parse_model_name(place.onnx);
  settings["id"] = on_hub ? on_hub->repository : place.folder.filename().native();
  settings["commit"] = on_hub ? on_hub->revision : "";
  settings["files"] = std::move(files);
  if (spec.encoder != nullptr) {
    settings["inputs"] = ports_of(spec.encoder->inputs);
    settings["outputs"] = ports_of(spec.encoder->outputs);
  } else {
    for (const std::string path : hub::generator_files(place)) {
      // As numbers, since a path need not be UTF-8.
      settings["graphs"].push_back(
          {{"path", std::vector<unsigned char>(path.begin(), path.end())},
           {"checksum", place.folder.empty() ? "" : onnx::model_checksum(path)}});
    }
  }
  Body payload(json_text(settings) + '\0');
  payload.add(contents);
  return payload;
}

class RemoteText final : public TextModel {
 public:
  RemoteText(Pool& pool, const Body& payload)
      : model_(pool, {payload}), description_(Json::parse(model_.answer())) {}

  const Json& description() const override { return description_; }
  int queued() const override { return model_.queued(); }
  void check_ready() const override { model_.check_ready(); }
  Runnable::Cancel submit(Call call, Runnable::Done done) override {
    return model_.submit({std::move(call.payload), call.priority, std::move(done),
                          std::move(call.emit), std::move(call.run), call.affinity});
  }

 private:
  const Pool::Model model_;
  const Json description_;
};

class TextProcesses final : public TextHost {
 public:
  TextProcesses(Options options, std::vector<std::string> command, Executor& executor)
      : options_(std::move(options)), command_(std::move(command)), executor_(executor) {}

  void make_room(bool for_decoder) override {
    if (std::exchange(for_decoder ? has_decoders_ : has_others_, true) || !has_decoders_) return;
    limit_ = options_.memory_limit > 0 ? options_.memory_limit : core::default_memory_limit();
    if (options_.memory_limit > 0 && has_others_) executor_.limit_memory(limit_ /= 2);
    if (const auto pool = current()) pool->supervisor().limit_memory(limit_);
  }

  std::shared_ptr<TextModel> load(const TextSpec& spec) override {
    const Body payload = payload_of(spec, settings());
    Pool& pool = started();
    for (int retries = 0;; ++retries) {
      const std::int64_t replaced = pool.supervisor().counts().replaced;
      try {
        return std::make_shared<RemoteText>(pool, payload);
      } catch (const Failure&) {
        if (retries == kRetries || pool.supervisor().counts().replaced == replaced) throw;
      }
    }
  }

  std::optional<WorkerCounts> processes() const override {
    const auto pool = current();
    return pool ? std::optional(pool->supervisor().counts()) : std::nullopt;
  }

  std::vector<std::vector<core::MemoryUse>> memory() const override {
    const auto pool = current();
    return pool ? pool->supervisor().memory() : TextHost::memory();
  }

  void close() override {
    if (const std::lock_guard lock(mutex_); std::exchange(closed_, true)) return;
    if (const auto pool = current()) pool->supervisor().close();
  }

 private:
  int count() const { return std::max(options_.workers, 1); }

  /// For decoders.
  Json settings() const {
    const CompileOptions& compile = options_.compile;
    const bool divides_cores = compile.threads == 0 && count() > 1;
    const int threads = divides_cores ? base::usable_cores(base::allowed_cpus()) : compile.threads;
    return {{"logits_processors", options_.logits_processors},
            {"share_prefixes", options_.share_prefixes},
            {"devices", options_.devices},
            {"precision", static_cast<int>(compile.precision)},
            {"threads", (threads + count() - 1) / count()},
            {"cache_dir", compile.cache_dir},
            {"cache_dir_bytes", compile.cache_dir_bytes},
            // With room for calls that have been answered, and are still being cancelled.
            {"queue_limit", 2 * options_.queue_limit},
            {"kv_cache_bytes", options_.kv_cache_bytes / count()}};
  }

  std::shared_ptr<Pool> current() const {
    const std::lock_guard lock(mutex_);
    return pool_;
  }

  Pool& started() {
    std::unique_lock lock(mutex_);
    if (closed_) fail(Status::unavailable, "the server is shutting down");
    if (pool_) return *pool_;
    std::vector<std::string> command = command_;
    command.insert(command.end(), {"--for-text", std::to_string(count())});
    // A generation may rightly take long, and so may a call with many texts.
    const auto pool = pool_ = std::make_shared<Pool>(
        Supervisor::Settings{"text", "text process", count(), std::move(command),
                             options_.worker_timeout, /*times_requests=*/false},
        options_.request_memory());
    lock.unlock();
    try {
      pool->supervisor().limit_memory(limit_);
      pool->supervisor().start();
      return *pool;
    } catch (const Failure& failure) {
      pool->supervisor().close();
      lock.lock();
      pool_.reset();
      fail(failure.status(), "text needs Plait's Python package with its extra 'text' (see ",
           "PLAIT_PYTHON): ", failure.what());
    }
  }

  const Options options_;
  const std::vector<std::string> command_;
  Executor& executor_;
  // Only the thread that loads uses these.
  bool has_decoders_ = false;
  bool has_others_ = false;
  std::size_t limit_ = 0;

  mutable std::mutex mutex_;
  std::shared_ptr<Pool> pool_;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<TextHost> make_text_processes(const Options& options,
                                              std::vector<std::string> launcher,
                                              Executor& executor) {
  return std::make_unique<TextProcesses>(options, std::move(launcher), executor);
}

}  // namespace plait::server
