#include "tests/plugins/drivers/mocks/control.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace plait::mock {
namespace {

constexpr std::size_t kPage = 4096;

/// Never destroyed, since a plugin may release things at exit.
template <class T>
T& lasting() {
  static T* const kValue = std::make_unique<T>().release();
  return *kValue;
}

auto& objects() { return lasting<std::set<const void*>>(); }
auto& allocations() { return lasting<std::map<std::uintptr_t, Memory*>>(); }

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

Control& control() { return lasting<Control>(); }

// For tests in Python.
extern "C" MOCK_API std::size_t mock_most_held() { return control().most_held; }
extern "C" MOCK_API Control::Counts* mock_counts() { return &control().counts; }

Fault fault_of(std::string_view function, int device) {
  Control& now = control();
  if (std::ranges::any_of(
          now.prefixes, [&](const std::string& prefix) { return function.starts_with(prefix); })) {
    const bool fails = now.failing == now.calls.size();
    now.calls.emplace_back(function);
    if (fails && now.fault == Fault::lost) now.lost_devices.insert(std::max(device, 0));
    if (fails) return now.fault;
  }
  return now.lost_devices.contains(device) ? Fault::lost : Fault::none;
}

void violation(std::string_view rule) {
  std::fprintf(stderr, "a driver's rule is broken: %s\n", std::string(rule).c_str());
  std::abort();
}

std::string source_of(std::string text) {
  const std::lock_guard lock(control().mutex);
  control().sources += text;
  if (control().spoils_sources) text += "\n#error a planted mistake\n";
  return text;
}

Object::Object(const char* name) : kind(name) {
  ++control().alive[kind];
  objects().insert(this);
}

Object::~Object() {
  require(users == 0, std::string(kind) + " must outlive the objects and the commands that use it");
  if (--control().alive[kind] == 0) control().alive.erase(kind);
  objects().erase(this);
}

Object* Object::find(const void* handle) {
  return objects().contains(handle) ? static_cast<Object*>(const_cast<void*>(handle)) : nullptr;
}

Memory::Memory(std::size_t size, int owner, bool is_pinned)
    : Object("memory"), bytes(size), device(owner) {
  require(bytes > 0, "an allocation must not be empty");
  const std::size_t mapped = round_up(bytes, kPage);
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, mapped + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  require(mprotect(pages, mapped, PROT_READ | PROT_WRITE) == 0, "the mock needs memory");
  std::byte* first = pages + mapped - round_up(bytes, 256);
  // New memory is not zeros.
  std::memset(first, 0xff, std::min<std::size_t>(bytes, 1 << 18));
  start = number(first) | (is_pinned ? 0 : kDeviceTag);
  allocations()[start] = this;
  if (is_pinned) return;
  control().held += bytes;
  control().most_held = std::max(control().most_held, control().held);
}

Memory::~Memory() {
  allocations().erase(start);
  if (is_on_device(start)) control().held -= bytes;
  munmap(reinterpret_cast<void*>((start & ~kDeviceTag) / kPage * kPage),
         round_up(bytes, kPage) + kPage);
}

Memory* Memory::holding(std::uintptr_t address, std::size_t size) {
  const auto after = allocations().upper_bound(address);
  if (after == allocations().begin()) return nullptr;
  Memory* memory = std::prev(after)->second;
  return address + size <= memory->start + memory->bytes ? memory : nullptr;
}

Memory& Memory::reachable(std::uintptr_t address, std::size_t size, int device) {
  Memory* memory = holding(address, size);
  require(memory != nullptr && memory->device == device,
          "a command must stay within live device or pinned memory of its context");
  return *memory;
}

void Memory::free(std::uintptr_t address) {
  require(allocations().contains(address), "only the start of a live allocation can be freed");
  destroy<Memory>(static_cast<Object*>(allocations()[address]));
}

}  // namespace plait::mock
