// cuDNN's graph API. The heuristics put engines first that Plait must not use, and their advice
// for the others changes with the batch size.
#include "tests/plugins/drivers/mocks/cudnn.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <span>

namespace {

using namespace plait::mock;
using namespace plait::cuda::dnn;
using cuda::Descriptor;
using plait::cuda::Handle;

enum Engine : std::uint8_t { winograd, fft, unordered, compiled, tensor_cores, plain, count };
constexpr int kFft = 3;
constexpr int kNondeterministic = 4;
constexpr int kWinograd = 5;
constexpr int kTileKnob = 2;
constexpr std::int64_t kLargestBatch = 16;
constexpr std::int64_t kWidestImage = 1000;
// For each image.
constexpr std::int64_t kWorkspaceBytes = 1 << 10;

struct Library : Object {
  Library() : Object("a cuDNN handle") {}
  int device = cuda::require_context();
  CUstream stream = nullptr;
};

/// One that keeps those it refers to in use.
struct Linked : Descriptor {
  using Descriptor::Descriptor;
  std::list<Use<>> parts;
  /// For advice: the batch size that it is for.
  std::int64_t batch = 0;
};

template <class Body>
int call(const char* name, const Body& body, bool always = false) {
  return cuda::guard(std::array{0, kDeviceAllocFailed, 4000, kExecutionFailed}, name, always, body);
}

std::size_t width_of(Type type) {
  if (type == Type::boolean) return 1;
  return type == Type::handle || type == Type::i64 || type == Type::pointer ||
                 type == Type::descriptor
             ? 8
             : 4;
}

Type type_of(Key key) {
  switch (key) {
    case Key::pointwise_mode: return Type::pointwise_mode;
    case Key::convolution_mode: return Type::convolution_mode;
    case Key::heuristics_mode: return Type::heuristics_mode;
    case Key::pointwise_nan: return Type::nan_mode;
    case Key::knob_type: return Type::knob;
    case Key::tensor_is_virtual: return Type::boolean;
    case Key::engine_numerical_notes: return Type::numerical_note;
    case Key::engine_behaviour_notes: return Type::behaviour_note;
    default: break;
  }
  const auto among = [&](std::initializer_list<Key> keys) {
    return std::ranges::count(keys, key) > 0;
  };
  if (among({Key::pointwise_precision, Key::convolution_precision, Key::tensor_type}))
    return Type::data_type;
  if (among({Key::alpha, Key::beta})) return Type::f32;
  if (among({Key::plan_handle, Key::graph_handle})) return Type::handle;
  if (among({Key::argument_addresses, Key::argument_workspace})) return Type::pointer;
  const bool refers = among({Key::heuristics_graph, Key::heuristics_results,
                             Key::configuration_engine, Key::configuration_knobs,
                             Key::plan_configuration, Key::graph_nodes, Key::engine_graph}) ||
                      (key >= Key::convolution && key <= Key::pointwise_y);
  return refers ? Type::descriptor : Type::i64;
}

/// Of its input: the batch, the channels, the height and the width.
const std::vector<std::int64_t>& sizes_of(const Descriptor& graph) {
  return graph.part(Key::graph_nodes).part(Key::convolution_x).all(Key::tensor_sizes);
}

const std::vector<std::int64_t>& sizes_for(const Descriptor& configuration) {
  return sizes_of(configuration.part(Key::configuration_engine).part(Key::engine_graph));
}

/// Fills in the descriptors that the user has made for an attribute, and returns how many.
std::int64_t advise(const Linked& owner, Key key, std::span<const Handle> room) {
  const std::size_t filled =
      std::min<std::size_t>(room.size(), key == Key::heuristics_results ? Engine::count : 1);
  for (std::size_t i = 0; i < filled; ++i) {
    auto& item = as<Linked>(room[i]);
    item.is_final = true;
    if (key == Key::heuristics_results) {
      require(item.type == Kind::configuration, "heuristics give configurations");
      item.values[Key::engine_index] = {static_cast<std::int64_t>(i)};
      item.batch = sizes_of(owner.part(Key::heuristics_graph))[0];
    } else if (key == Key::configuration_knobs) {
      require(item.type == Kind::knob, "a configuration has knobs");
      item.values = {{Key::knob_type, {kTileKnob}}, {Key::knob_value, {owner.batch}}};
    } else {
      require(item.type == Kind::engine, "a configuration has an engine");
      const std::int64_t index = owner.one(Key::engine_index);
      item.values = {{Key::engine_index, {index}},
                     {Key::engine_numerical_notes, {}},
                     {Key::engine_behaviour_notes, {}}};
      if (index == compiled) item.values[Key::engine_behaviour_notes] = {kRuntimeCompilation};
      if (index == winograd) item.values[Key::engine_numerical_notes] = {kWinograd};
      if (index == fft) item.values[Key::engine_numerical_notes] = {kFft};
      if (index == unordered) item.values[Key::engine_numerical_notes] = {kNondeterministic};
      if (index == tensor_cores) item.values[Key::engine_numerical_notes] = {kTensorCore};
    }
  }
  return static_cast<std::int64_t>(filled);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cudnnCreate(Handle* handle) {
  return call(__func__, [&] { create<Library>(handle); });
}
int cudnnDestroy(Handle handle) {
  return call(__func__, [&] { destroy<Library>(handle); }, true);
}
int cudnnSetStream(Handle handle, CUstream stream) {
  return call(__func__, [&] { as<Library>(handle).stream = stream; });
}
int cudnnBackendCreateDescriptor(Kind kind, Handle* descriptor) {
  return call(__func__, [&] { create<Linked>(descriptor, kind); });
}
int cudnnBackendDestroyDescriptor(Handle descriptor) {
  return call(__func__, [&] { destroy<Linked>(descriptor); }, true);
}

int cudnnBackendSetAttribute(Handle descriptor, Key key, Type type, std::int64_t count,
                             const void* values) {
  return call(__func__, [&] {
    auto& target = as<Linked>(descriptor);
    require(!target.is_final && type == type_of(key),
            "an attribute has one type, and is set before the descriptor is finalised");
    std::vector<std::int64_t>& kept = target.values[key] = std::vector<std::int64_t>(count);
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(&kept[i], static_cast<const char*>(values) + i * width_of(type), width_of(type));
      if (type == Type::descriptor)
        require(target.part(key, i).is_final, "a part must be finalised first");
      if (type == Type::descriptor || type == Type::handle)
        target.parts.emplace_back(as<Object>(reinterpret_cast<void*>(kept[i])));
    }
  });
}

int cudnnBackendFinalize(Handle descriptor) {
  return call(__func__, [&] {
    auto& target = as<Linked>(descriptor);
    if (target.type == Kind::tensor &&
        target.one(Key::tensor_alignment) <
            (target.one(Key::tensor_type) == plait::cuda::kF32 ? 4 : 2))
      return kBadParameter;
    if (target.type == Kind::configuration &&
        (sizes_for(target)[0] > kLargestBatch || sizes_for(target)[3] > kWidestImage))
      return kNotSupported + 2;
    if (target.type == Kind::plan)
      target.values[Key::plan_workspace] = {kWorkspaceBytes *
                                            sizes_for(target.part(Key::plan_configuration))[0]};
    target.is_final = true;
    return 0;
  });
}

int cudnnBackendGetAttribute(Handle descriptor, Key key, Type type, std::int64_t room,
                             std::int64_t* count, void* values) {
  return call(__func__, [&] {
    const auto& source = as<Linked>(descriptor);
    require(source.is_final && type == type_of(key),
            "an attribute has one type, and is read after the descriptor is finalised");
    if (type == Type::descriptor) {
      *count =
          advise(source, key, {static_cast<const Handle*>(values), static_cast<std::size_t>(room)});
      return;
    }
    *count = std::ssize(source.all(key));
    for (std::int64_t i = 0; i < std::min(room, *count); ++i)
      std::memcpy(static_cast<char*>(values) + i * width_of(type), &source.all(key)[i],
                  width_of(type));
  });
}

int cudnnBackendExecute(Handle handle, Handle plan, Handle arguments) {
  return call(__func__, [&] {
    require(as<Library>(handle).device == cuda::require_context(),
            "a handle belongs to its device");
    const auto& given = as<Linked>(arguments);
    require(given.is_final && as<Linked>(plan).is_final &&
                std::cmp_equal(as<Linked>(plan).one(Key::plan_handle), number(handle)),
            "a plan runs finalised, with its own handle");
    const Descriptor& configuration = as<Linked>(plan).part(Key::plan_configuration);
    const Descriptor& engine = configuration.part(Key::configuration_engine);
    const std::int64_t index = engine.one(Key::engine_index);
    require(index >= tensor_cores,
            "Plait must not use an engine that transforms its input, whose sums have no order, or "
            "that compiles for each shape");
    cuda::Command command = convolution_of(
        engine.part(Key::engine_graph), given,
        configuration.part(Key::configuration_knobs).one(Key::knob_value), index == tensor_cores);
    command.touches.emplace_back(given.one(Key::argument_workspace),
                                 as<Linked>(plan).one(Key::plan_workspace));
    cuda::enqueue(as<Library>(handle).stream, std::move(command));
  });
}
}
#pragma GCC visibility pop
