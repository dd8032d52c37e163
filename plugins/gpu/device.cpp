#include "plugins/gpu/device.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <future>
#include <map>

#include "base/machine.h"
#include "kernels/gpu/movement.h"
#include "plugins/gpu/library.h"
#include "plugins/gpu/lower/lower.h"

namespace plait::gpu {
namespace {

constexpr std::size_t kMostPrograms = 1024;
// A vendor's compiler takes some hundred megabytes.
constexpr int kMostBuilds = 8;

/// The binaries on disk, which processes share. None if it is switched off or has no place.
std::optional<base::CacheFolder> program_cache() {
  const auto under = [](const std::filesystem::path& root, const char* rest) {
    // The files are code, so nobody else may write them.
    return base::CacheFolder(root / rest, 256 << 20, ".plait-program", /*is_private=*/true);
  };
  if (const char* given = secure_getenv("PLAIT_KERNEL_CACHE_DIR"))
    return *given != '\0' ? std::optional(under(given, "programs")) : std::nullopt;
  for (const auto& [variable, rest] : {std::pair("XDG_CACHE_HOME", "plait/programs"),
                                       std::pair("HOME", ".cache/plait/programs")}) {
    const char* root = secure_getenv(variable);
    if (root != nullptr && *root == '/') return under(root, rest);
  }
  return std::nullopt;
}

}  // namespace

/// A program that is built when the lowering has ended, together with the others.
struct Device::Promised final : Program {
  explicit Promised(Source given) : source(std::move(given)) {}
  const Program& built() const override { return *program; }

  /// Its body is dropped then.
  Source source;
  std::shared_ptr<const Program> program;
};

class Device::Compilation final : public Builder {
 public:
  Compilation(Device& device, bool tf32, sdk::SharedWeights shared)
      : device_(device), tf32_(tf32), shared_(shared) {}

  const Traits& traits() const override { return device_.traits_; }
  std::shared_ptr<const Program> build(const Source& source) override {
    std::shared_ptr<Promised>& promised = promised_[source.body];
    if (!promised) promised = std::make_shared<Promised>(source);
    return promised;
  }
  ir::Bytes upload(std::span<const std::byte> bytes) override {
    return shared_.find_or_make(bytes, [&] { return device_.copy_of(bytes); });
  }
  Routine vendor(const VendorMatMul& product) override {
    return device_.driver_->vendor(product, tf32_);
  }
  Routine vendor(const VendorConvolution& convolution) override {
    return device_.driver_->vendor(convolution, tf32_);
  }

  /// Throws with the log if a build fails.
  void build_all() {
    std::vector<Promised*> all;
    for (const auto& [body, promised] : promised_) all.push_back(promised.get());
    device_.fulfil(all);
  }

 private:
  std::map<std::string, std::shared_ptr<Promised>> promised_;
  Device& device_;
  bool tf32_;
  sdk::SharedWeights shared_;
};

Device::Device(std::unique_ptr<Driver> driver)
    : driver_(std::move(driver)),
      traits_(driver_->traits()),
      identity_(driver_->identity()),
      cache_(program_cache()) {}

sdk::Backend Device::open(std::unique_ptr<Driver> driver) {
  const auto device = std::make_shared<Device>(std::move(driver));
  return {.decline = std::bind_front(decline, device->traits_),
          .lower = std::bind_front(&Device::lower, device),
          .limits = device->driver_->limits(),
          .memory = device};
}

sdk::Lowering Device::lower(ir::Graph graph, const sdk::CompileSettings& settings) {
  refuse_after_fork();
  // TF32 keeps all that f16 and bf16 do.
  Compilation compilation(*this, settings.precision != PLAIT_PRECISION_F32, settings.shared);
  sdk::Lowering lowering = gpu::lower(std::move(graph), settings, compilation);
  compilation.build_all();
  return lowering;
}

void Device::fulfil(const std::vector<Promised*>& all) {
  const std::lock_guard lock(programs_mutex_);
  std::vector<Promised*> missing;
  for (Promised* promised : all) {
    const auto found = std::ranges::find(programs_, promised->source.body, &Kept::first);
    if (found == programs_.end()) {
      missing.push_back(promised);
      continue;
    }
    programs_.splice(programs_.begin(), programs_, found);
    promised->program = found->second;
    promised->source = {};
  }
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < missing.size(); i = next++)
      missing[i]->program = load_or_build(missing[i]->source);
  };
  // Their destructors wait, so no thread outlives the compilation.
  std::vector<std::future<void>> others;
  const int threads = missing.size() < 2
                          ? 1
                          : std::min({base::usable_cores(base::allowed_cpus()), kMostBuilds,
                                      static_cast<int>(missing.size())});
  for (int i = 1; i < threads; ++i) others.push_back(std::async(work));
  work();
  for (std::future<void>& other : others) other.get();
  for (Promised* promised : missing) {
    programs_.emplace_front(std::exchange(promised->source, {}).body, promised->program);
    if (programs_.size() > kMostPrograms) programs_.pop_back();
  }
}

std::shared_ptr<const Program> Device::load_or_build(const Source& source) {
  if (!cache_) return driver_->build(source).program;
  base::Digest digest;
  digest.add_field(identity_);
  digest.add_field(source.body);
  const std::string key = digest.hex();
  if (const std::optional<base::CacheEntry> entry = cache_->find(key)) {
    try {
      return driver_->load(source, std::string(entry->parts.at(0)));
    } catch (const base::Fault& fault) {
      // A driver may turn down its own binary; the source still serves.
      if (fault.code() != base::Code::internal) throw;
      cache_->remove(key);
    }
  }
  const Built built = driver_->build(source);
  if (built.binary.empty()) return built.program;
  try {
    base::CacheFolder::Draft draft(*cache_, key);
    draft.add(built.binary.data(), built.binary.size());
    draft.publish();
  } catch (const base::Fault&) {
    // What cannot be kept is built again.
  }
  return built.program;
}

std::shared_ptr<std::byte> Device::allocate(std::size_t bytes) {
  refuse_after_fork();
  try {
    return allocations_.allocate(std::max<std::size_t>(bytes, 1));
  } catch (const base::Fault& fault) {
    base::fail(fault.code(), "cannot allocate ", bytes, " bytes: ", fault.what());
  }
}

void Device::check_address(const std::byte* address, std::size_t bytes) {
  refuse_after_fork();
  const std::span<const std::byte> own = allocations_.around(address);
  // Another library's allocation may start where one of these ends.
  if (bytes <= own.size() - (address - own.data()) || driver_->holds_foreign(address, bytes))
    return;
  base::fail(base::Code::invalid_argument, "a tensor's ", bytes,
             " bytes are not in the memory of the device that it names");
}

template <class Copy>
void Device::transfer(const Copy& copy) {
  refuse_after_fork();
  const std::lock_guard lock(transfers_mutex_);
  if (!transfers_) transfers_ = std::make_unique<Queue>(*driver_, allocations_);
  try {
    copy(*transfers_);
    transfers_->wait();
  } catch (...) {
    transfers_->abandon();
    throw;
  }
}

void Device::write(std::byte* to, std::span<const std::byte> from) {
  transfer([&](Queue& queue) { queue.upload(to, from.data(), from.size()); });
}

void Device::read(std::span<std::byte> to, const std::byte* from) {
  transfer([&](Queue& queue) { queue.download(to.data(), from, to.size()); });
}

std::unique_ptr<sdk::Queue> Device::create_queue() {
  refuse_after_fork();
  return std::make_unique<Queue>(*driver_, allocations_, std::bind_front(&Device::copier, this));
}

const Program& Device::copier() {
  const std::lock_guard lock(copier_mutex_);
  if (!copier_) copier_ = load_or_build(kernels::copy_source(ir::DType::u8, 1));
  return *copier_;
}

}  // namespace plait::gpu
