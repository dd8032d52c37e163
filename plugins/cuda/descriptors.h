#pragma once

#include <initializer_list>
#include <vector>

#include "plugins/cuda/toolkit.h"

namespace plait::cuda::dnn {

inline const Api& api() {
  static const Api kApi;
  return kApi;
}

/// What a descriptor is made with. It refers to its values.
struct Setting {
  template <class T>
  Setting(Key name, Type kind, const T& value) : key(name), type(kind), values(&value) {}
  template <std::ranges::contiguous_range Values>
  Setting(Key name, Type kind, const Values& all)
      : key(name), type(kind), count(std::ssize(all)), values(std::data(all)) {}

  Key key;
  Type type;
  std::int64_t count = 1;
  const void* values;
};

/// Descriptors of cuDNN's graph API, which refer to earlier ones and so end together.
class Descriptors {
 public:
  Descriptors() = default;
  Descriptors(Descriptors&&) = default;
  ~Descriptors() {
    while (!all_.empty()) all_.pop_back();
  }

  /// One for cuDNN to fill in.
  Handle blank(Kind kind) {
    Handle handle = nullptr;
    api().cudnnBackendCreateDescriptor(kind, &handle);
    all_.push_back(gpu::own(handle, api().cudnnBackendDestroyDescriptor.unchecked));
    return handle;
  }

  Handle make(Kind kind, std::initializer_list<Setting> settings) {
    Handle handle = blank(kind);
    for (const auto& [key, type, count, values] : settings) {
      if (count > 0) api().cudnnBackendSetAttribute(handle, key, type, count, values);
    }
    // Engines turn a graph down with either kind of error.
    const int status = api().cudnnBackendFinalize.unchecked(handle);
    const bool is_engines =
        kind == Kind::engine || kind == Kind::configuration || kind == Kind::plan;
    check(api().cudnnBackendFinalize.name,
          is_engines && status / 1000 * 1000 == kBadParameter ? kNotSupported : status);
    return handle;
  }

  /// The first descriptors of an attribute, up to `most`.
  std::vector<Handle> read(Handle owner, Key key, Kind kind, std::size_t most);

 private:
  std::vector<gpu::Owned<Handle>> all_;
};

/// As many of an attribute's values as there are in `room`, or fewer.
template <class T>
std::vector<T> read(Handle owner, Key key, Type type, std::vector<T> room) {
  std::int64_t count = 0;
  api().cudnnBackendGetAttribute(owner, key, type, std::ssize(room), &count, room.data());
  room.resize(std::min(count, std::ssize(room)));
  return room;
}

template <class T>
T read_one(Handle owner, Key key, Type type) {
  return read(owner, key, type, std::vector<T>(1)).at(0);
}

inline std::vector<Handle> Descriptors::read(Handle owner, Key key, Kind kind, std::size_t most) {
  std::vector<Handle> room(most);
  for (Handle& handle : room) handle = blank(kind);
  return dnn::read(owner, key, Type::descriptor, std::move(room));
}

}  // namespace plait::cuda::dnn
