#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/server/models/executor.h"
#include "runtime/server/protocol/body.h"
#include "runtime/server/protocol/json_value.h"

// The side of a model that turns text into tensors and back. Any thread may call all of this.
namespace plait::server {

struct TextSpec {
  /// As `hub::locate` takes it.
  std::string source;
  std::filesystem::path file;
  /// Null for a decoder, whose weights this side holds too, beside its logits processors.
  const Ports* encoder = nullptr;
};

/// Dropping it never waits; keep it until its calls have ended.
class TextModel {
 public:
  struct Call {
    /// The route's path and the model's name, each with a null, and the request's JSON. An uploaded
    /// file follows after another null.
    Body payload;
    int priority = 0;
    /// Takes a part of a streamed reply.
    std::function<void(std::string)> emit;
    /// Runs the encoder, and gives the function its outputs. Both ways, that is the JSON of
    /// KServe's HTTP form, a null, and the binary tensors.
    std::function<void(std::string_view, std::function<void(const Body&)>)> run;
    /// As in `TextRequestHead`.
    std::optional<std::size_t> affinity;
  };

  virtual ~TextModel() = default;

  /// Its "task", and what else /info says of it.
  virtual const Json& description() const = 0;
  // As in `Runnable`. The outcome's text is the reply, or the end of its stream.
  virtual Runnable::Cancel submit(Call call, Runnable::Done done) = 0;
  virtual int queued() const = 0;
  virtual void check_ready() const = 0;
};

/// Where those live. This one has room for none.
class TextHost {
 public:
  virtual ~TextHost() = default;

  /// Call it before any model is loaded, here or by the executor, as the two divide the memory.
  virtual void make_room(bool /*for_decoder*/) {}
  /// Returns once the model can serve, or throws.
  virtual std::shared_ptr<TextModel> load(const TextSpec&) {
    fail(Status::unsupported, "this server has no text processes");
  }
  /// Nothing until the first load.
  virtual std::optional<WorkerCounts> processes() const { return std::nullopt; }
  virtual std::vector<std::vector<core::MemoryUse>> memory() const { return {}; }
  /// Fails the loads and calls that are open, and all that follow. Returns once every `Done` has.
  virtual void close() {}
};

}  // namespace plait::server
