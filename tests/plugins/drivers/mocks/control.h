// The mocks take the place of vendors' libraries in tests. They run what they are given as late
// as the vendor's rules allow, and end the process when a rule is broken. This is their shared
// part.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#define MOCK_API __attribute__((visibility("default")))

namespace plait::mock {

enum class Fault : std::uint8_t { none, out_of_memory, unexplained, lost };

/// Hold `mutex` while any request is in flight.
struct Control {
  std::recursive_mutex mutex;
  /// Calls are counted, and can fail, only if their names start with one of these.
  std::vector<std::string> prefixes;
  std::vector<std::string> calls;
  /// The place in `calls` of the one that fails.
  std::optional<std::size_t> failing;
  Fault fault = Fault::none;
  std::set<int> lost_devices;
  /// All that were given to a compiler.
  std::string sources;
  /// Makes each source fail to compile.
  bool spoils_sources = false;
  /// Makes cuBLASLt and cuDNN give wrong numbers.
  bool spoils_routines = false;
  /// Gives OpenCL's platform another name, so that Plait treats it like any other.
  bool disguises_platform = false;
  /// Makes OpenCL's devices pass for an Arc A770, which advertises no exact division.
  bool poses_as_intel = false;
  /// The options of OpenCL's last build, and the last launch's number of work-groups.
  std::string build_options;
  std::size_t work_groups = 0;
  /// What the order of cuBLASLt's sums depends on.
  enum class Order : std::uint8_t { algorithm, nothing, rows } order = Order::algorithm;
  /// It refuses a matmul with more.
  std::size_t most_rows = 1 << 18;
  /// For each of its matmuls, how many rows the algorithm was chosen for.
  std::vector<std::uint64_t> algorithms;
  /// How many programs NVRTC is compiling, and the most that it was.
  int builds = 0;
  int most_builds = 0;
  /// Level Zero's minor version.
  int api_version = 14;
  /// By kind: how many objects have been made and not released.
  std::map<std::string, int> alive;
  /// By device: how many kernels it has run.
  std::map<int, int> launches;
  /// On CUDA: the kernels and routines that were queued, in graphs too; the graphs; the waits.
  struct Counts {
    std::size_t launches = 0, graphs = 0, waits = 0;
  } counts;
  /// The bytes of all copies: to a device, from one and within one.
  std::size_t copied = 0;
  /// The bytes of device memory that are allocated, and the most that were.
  std::size_t held = 0;
  std::size_t most_held = 0;
};

MOCK_API Control& control();

/// What a call must fail with. A `device` of -1 is none.
Fault fault_of(std::string_view function, int device);

[[noreturn]] void violation(std::string_view rule);

inline void require(bool condition, std::string_view rule) {
  if (!condition) violation(rule);
}

/// `text`, with a mistake if `spoils_sources` is set.
std::string source_of(std::string text);

/// Counts an object in `alive`, and lets `as` tell its handle from a stale or a foreign one.
struct Object {
  explicit Object(const char* name);
  virtual ~Object();
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  static Object* find(const void* handle);

  const char* kind;
  /// How many other objects, or queued commands, need it.
  int users = 0;
};

template <class T>
T& as(const void* handle) {
  T* object = dynamic_cast<T*>(Object::find(handle));
  require(object != nullptr, "a handle must be live, and of the right kind");
  return *object;
}

/// Makes an object that the handle owns until `destroy`.
template <class T, class Handle, class... Args>
T& create(Handle* handle, Args&&... args) {
  T* object = std::make_unique<T>(std::forward<Args>(args)...).release();
  *handle = reinterpret_cast<Handle>(static_cast<Object*>(object));
  return *object;
}

template <class T>
void destroy(const void* handle) {
  const std::unique_ptr<T> object(&as<T>(handle));
}

/// The object must outlive this.
template <class T = Object>
class Use {
 public:
  explicit Use(T& object) : object_(&object) { ++object_->users; }
  Use(const Use& other) : Use(*other.object_) {}
  Use& operator=(const Use&) = delete;
  ~Use() { --object_->users; }

  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }

 private:
  T* object_;
};

/// Memory that ends at an unmapped page. A device's addresses have `kDeviceTag` in them, so that
/// the host cannot read through them.
struct Memory : Object {
  static constexpr std::uintptr_t kDeviceTag = std::uintptr_t{0x7a5a} << 48;
  static constexpr std::size_t kMostBytes = std::size_t{1} << 31;
  /// What a device says that it has.
  static constexpr std::size_t kCapacity = 4 * kMostBytes;

  Memory(std::size_t size, int owner, bool is_pinned);
  ~Memory() override;

  /// The allocation that these bytes lie in, or null.
  static Memory* holding(std::uintptr_t address, std::size_t size);
  /// The same for what a command of that device may touch.
  static Memory& reachable(std::uintptr_t address, std::size_t size, int device);
  static void free(std::uintptr_t address);

  std::uintptr_t start = 0;
  std::size_t bytes;
  int device;
};

inline bool is_on_device(std::uintptr_t address) {
  return address >> 48 == Memory::kDeviceTag >> 48;
}

template <class T = std::byte>
T* real(std::uintptr_t address) {
  return reinterpret_cast<T*>(address & ~Memory::kDeviceTag);
}

inline std::uintptr_t number(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

}  // namespace plait::mock
