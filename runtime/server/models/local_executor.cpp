#include "runtime/server/models/local_executor.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <limits>
#include <map>

#include "graph/onnx/files/model_files.h"
#include "runtime/server/protocol/inference.h"
#include "runtime/server/protocol/text.h"
#include "runtime/server/timer_queue.h"

namespace plait::server {
namespace {

std::vector<Port> ports_of(const std::vector<TensorInfo>& tensors) {
  std::vector<Port> ports;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.key_type != DataType::unknown) {
      fail(Status::unsupported, "the protocol cannot carry ", quote(tensor.name),
           ", which holds maps: convert the model with zipmap=False, or list only its other "
           "outputs in config.pbtxt");
    }
    if (tensor.is_sequence || find_datatype(tensor.type) == nullptr) {
      fail(Status::unsupported, "the protocol cannot carry ", quote(tensor.name), ", which is ",
           tensor.is_sequence ? "a sequence" : base::str("of the type ", to_string(tensor.type)));
    }
    Port& port = ports.emplace_back(Port{tensor.name, tensor.type, {}, tensor.is_optional});
    if (tensor.has_shape) port.shape.emplace();
    for (const Dimension& dimension : tensor.shape) port.shape->push_back(dimension.size);
  }
  return ports;
}

/// Those that the protocol can carry.
std::vector<Port> defaults_of(const Model& model) {
  std::vector<TensorInfo> tensors = model.inputs_with_defaults();
  std::erase_if(tensors,
                [](const TensorInfo& tensor) { return find_datatype(tensor.type) == nullptr; });
  for (TensorInfo& tensor : tensors) tensor.is_optional = true;
  return ports_of(tensors);
}

/// A model, compiled for one device or several.
class LocalModel final : public Runnable {
 public:
  explicit LocalModel(std::vector<Model> models)
      : models_(std::move(models)),
        ports_{ports_of(models_[0].inputs()), ports_of(models_[0].outputs()),
               defaults_of(models_[0])} {}

  const Ports& ports() const override { return ports_; }

  Cancel submit(const Tensors& inputs, int priority, Done done) override {
    const auto on_done = [done = std::move(done)](const Pending& pending) {
      Outcome outcome{.timing = pending.timing()};
      try {
        for (const auto& [name, tensor] : pending.get()) {
          if (tensor.kind() != Tensor::Kind::none) outcome.outputs.set(name, tensor);
        }
      } catch (...) {
        outcome.failure = current_failure();
      }
      done(std::move(outcome));
    };
    const Pending pending = least_busy().submit(
        inputs, {.on_done = on_done, .wait_for_room = false, .priority = priority});
    return [pending] { pending.cancel(); };
  }

  int queued() const override {
    int count = 0;
    for (const Model& model : models_) count += model.queued();
    return count;
  }

 private:
  const Model& least_busy() const {
    return *std::ranges::min_element(models_, {}, [](const Model& model) {
      return static_cast<double>(model.queued()) / model.streams();
    });
  }

  const std::vector<Model> models_;
  const Ports ports_;
};

class LocalExecutor final : public Executor {
 public:
  explicit LocalExecutor(const Options& options)
      : options_(options.compile), processes_(std::max(options.workers, 1)) {
    if (!options.devices.empty()) {
      options_.device = options.devices[options.worker.value_or(0) % options.devices.size()];
    }
    options_.threads = share_of(options_.threads);
    // The service admits requests, and so limits the queue.
    options_.queue_limit = std::numeric_limits<int>::max();
    if (options.memory_limit > 0) limit_memory(options.memory_limit);
    if (options.memory_limit == 0 && processes_ > 1) limit_memory(core::default_memory_limit());
  }
  ~LocalExecutor() override {
    close();
    if (has_set_limit_) core::set_memory_limit(0);
  }

  void limit_memory(std::size_t bytes) override {
    core::set_memory_limit(bytes, processes_);
    has_set_limit_ = true;
  }

  std::shared_ptr<Runnable> load(const ModelSpec& spec) override {
    const std::map<std::string, int> devices = streams_by_device(spec.instance_groups);
    // Each device reads the files for itself, and all must get the same weights.
    const auto stamp = [&] { return devices.size() > 1 ? onnx::model_stamp(spec.path) : ""; };
    const std::string before = stamp();
    std::vector<Model> models;
    for (const auto& [device, streams] : devices) {
      CompileOptions options = options_;
      options.device = device;
      options.streams = share_of(streams);
      options.outputs = spec.outputs;
      models.push_back(core_.compile(spec.path, options));
    }
    if (stamp() != before) fail(Status::unavailable, quote(spec.path), " changed while it loaded");
    auto model = std::make_unique<LocalModel>(std::move(models));
    const std::lock_guard lock(mutex_);
    ++loaded_;
    return {model.release(), [this](Runnable* dropped) { retire(dropped); }};
  }

  void close() override {
    std::unique_lock lock(mutex_);
    retired_.wait(lock, [this] { return loaded_ == 0; });
  }

 private:
  int share_of(int count) const { return (count + processes_ - 1) / processes_; }

  std::map<std::string, int> streams_by_device(const std::vector<InstanceGroup>& groups) const {
    if (groups.empty()) return {{options_.device, options_.streams}};
    std::map<std::string, int> streams;
    for (const InstanceGroup& group : groups) {
      for (const std::string& device : devices_of(group)) {
        streams[device] += group.count > 0 ? group.count : options_.streams;
      }
    }
    return streams;
  }

  std::vector<std::string> devices_of(const InstanceGroup& group) const {
    if (group.kind == InstanceGroup::Kind::cpu) return {"cpu"};
    if (group.kind != InstanceGroup::Kind::gpu && group.gpus.empty()) return {options_.device};
    // Triton's GPUs are CUDA's, unless --device names another plugin.
    std::string plugin = options_.device.substr(0, options_.device.find(':'));
    if (plugin == "auto" || plugin == "cpu") plugin = "cuda";
    std::vector<std::string> devices;
    for (const std::int64_t gpu : group.gpus) devices.push_back(base::str(plugin, ":", gpu));
    if (!devices.empty()) return devices;
    if (options_.device.starts_with(plugin + ':')) return {options_.device};
    for (const DeviceInfo& device : core_.devices()) {
      if (device.available && device.name.starts_with(plugin)) devices.push_back(device.name);
    }
    if (!devices.empty()) return devices;
    fail(Status::not_found, "its instance_group is KIND_GPU, but there is no ", plugin,
         " device: see `plait devices`, or make it KIND_CPU");
  }

  /// The last request to end drops a model, often on one of that model's own threads.
  void retire(Runnable* model) {
    retirements_.post([this, model] {
      std::default_delete<Runnable>()(model);
#ifdef __GLIBC__
      malloc_trim(0);
#endif
      const std::lock_guard lock(mutex_);
      --loaded_;
      retired_.notify_all();
    });
  }

  const Core core_;
  CompileOptions options_;
  const int processes_;
  std::atomic<bool> has_set_limit_ = false;
  std::mutex mutex_;
  std::condition_variable retired_;
  int loaded_ = 0;
  TimerQueue retirements_;
};

}  // namespace

std::unique_ptr<Executor> make_local_executor(const Options& options) {
  return std::make_unique<LocalExecutor>(options);
}

}  // namespace plait::server
