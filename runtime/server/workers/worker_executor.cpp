#include "runtime/server/workers/worker_executor.h"

#include "graph/onnx/files/snapshot.h"
#include "runtime/server/workers/pool.h"

namespace plait::server {
namespace {

class RemoteModel final : public Runnable {
 public:
  RemoteModel(Pool& pool, const ModelSpec& spec)
      : model_(pool, {encode(spec),
                      std::make_shared<const base::Descriptor>(onnx::take_snapshot(spec.path))}),
        ports_(decode_ports(model_.answer())) {}

  const Ports& ports() const override { return ports_; }
  int queued() const override { return model_.queued(); }
  void check_ready() const override { model_.check_ready(); }

  Cancel submit(const Tensors& inputs, int priority, Done done) override {
    auto decode = [done = std::move(done)](Outcome outcome) {
      try {
        if (!outcome.failure) outcome.outputs = decode_tensors(std::exchange(outcome.text, {}));
      } catch (...) {
        outcome.failure = current_failure();
      }
      done(std::move(outcome));
    };
    return model_.submit({encode(inputs), priority, std::move(decode)});
  }

 private:
  const Pool::Model model_;
  const Ports ports_;
};

class WorkerExecutor final : public Executor {
 public:
  WorkerExecutor(const Options& options, std::vector<std::string> command)
      : pool_({"worker", "worker", options.workers, std::move(command), options.worker_timeout},
              options.request_memory()) {
    supervisor_.start();
  }

  std::shared_ptr<Runnable> load(const ModelSpec& spec) override {
    return std::make_shared<RemoteModel>(pool_, spec);
  }
  std::optional<WorkerCounts> workers() const override { return supervisor_.counts(); }
  std::vector<std::vector<core::MemoryUse>> memory() const override { return supervisor_.memory(); }
  void limit_memory(std::size_t bytes) override { supervisor_.limit_memory(bytes); }
  void close() override { supervisor_.close(); }

 private:
  Pool pool_;
  Supervisor& supervisor_ = pool_.supervisor();
};

}  // namespace

std::unique_ptr<Executor> make_worker_executor(const Options& options,
                                               std::vector<std::string> command) {
  command.emplace_back("--as-worker");
  return std::make_unique<WorkerExecutor>(options, std::move(command));
}

}  // namespace plait::server
