#include "runtime/compile/record.h"

namespace plait::core {
namespace {

/// By value: whether anything but a plugin that saves its own programs uses it.
std::vector<bool> needed_again(const ir::Graph& graph, const Placement& placement) {
  std::vector<bool> needed(graph.values.size());
  for (const ir::Port& port : graph.outputs) needed[port.value] = true;
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const int device = placement.device_of[i];
    if (device != kHost && placement.devices[device]->plugin().restore != nullptr) continue;
    for (const ir::ValueId input : graph.nodes[i].inputs) needed[input] = true;
  }
  return needed;
}

}  // namespace

ir::Graph ports_of(const ir::Graph& graph) {
  ir::Graph ports{.symbols = graph.symbols, .inputs = graph.inputs, .outputs = graph.outputs};
  for (auto* list : {&ports.inputs, &ports.outputs}) {
    for (ir::Port& port : *list) {
      ports.values.push_back({graph.type(port.value)});
      port.value = static_cast<ir::ValueId>(ports.values.size() - 1);
    }
  }
  return ports;
}

RecordWriter::RecordWriter(base::CacheFolder::Draft& draft, const onnx::Import& model)
    : draft_(draft) {
  archive_.graph(ports_of(model.graph), nullptr);
  archive_.list(model.strings.texts(), [&](const auto& text) { archive_.text(text.second); });
  archive_.list(model.metadata, [&](const auto& item) {
    archive_.text(item.first);
    archive_.text(item.second);
  });
  archive_.list(model.defaults, [&](const onnx::Declared& input) {
    archive_.text(input.name);
    archive_.number(static_cast<std::int64_t>(input.form));
    archive_.number(input.dtype ? static_cast<std::int64_t>(*input.dtype) : 0);
    archive_.list(input.shape, [&](const auto& axis) {
      archive_.number(axis.first);
      archive_.text(axis.second);
    });
  });
}

onnx::Import RecordReader::model() {
  onnx::Import model{.graph = graph()};
  archive_.list([&] { return model.strings.add(archive_.text()); });
  for (const auto& [key, value] :
       archive_.list([&] { return std::pair{archive_.text(), archive_.text()}; })) {
    model.metadata.emplace(key, value);
  }
  model.defaults = archive_.list([&] {
    return onnx::Declared{std::string(archive_.text()), static_cast<ir::Form>(archive_.number()),
                          ir::dtype_numbered(archive_.number()), archive_.list([&] {
                            return std::pair{archive_.number(), std::string(archive_.text())};
                          })};
  });
  return model;
}

void RecordWriter::placed(const ir::Graph& graph, const Placement& placement) {
  const std::vector<bool> needed = needed_again(graph, placement);
  archive_.graph(graph, [&](ir::ValueId id, std::span<const std::byte> elements) {
    return needed[id] ? draft_.add(elements.data(), elements.size()) : -1;
  });
  archive_.list(placement.devices, [&](const auto& device) { archive_.text(device->name()); });
  archive_.list(placement.device_of, [&](int device) { archive_.number(device); });
  archive_.list(placement.fallbacks, [&](const std::string& line) { archive_.text(line); });
}

Placement RecordReader::placed(ir::Graph& graph, const Plugins& plugins) {
  graph = this->graph();
  const auto text = [&] { return std::string(archive_.text()); };
  return {.devices = archive_.list([&] { return plugins.open(text()); }),
          .device_of = archive_.list([&] { return static_cast<int>(archive_.number()); }),
          .fallbacks = archive_.list(text)};
}

void RecordWriter::padding(const std::optional<ir::Padding>& padding) {
  const auto number = [&](std::int64_t value) { archive_.number(value); };
  number(padding ? 1 : 0);
  if (!padding) return;
  number(padding->length);
  number(padding->mask);
  number(padding->shortest);
  number(padding->longest);
  archive_.list(padding->table_rows, number);
  archive_.list(padding->has_positions, number);
}

std::optional<ir::Padding> RecordReader::padding() {
  const auto number = [&] { return archive_.number(); };
  if (number() == 0) return std::nullopt;
  return ir::Padding{.length = static_cast<int>(number()),
                     .mask = static_cast<int>(number()),
                     .shortest = number(),
                     .longest = number(),
                     .table_rows = archive_.list(number),
                     .has_positions = archive_.list([&] { return number() != 0; })};
}

void RecordWriter::compiled(std::int64_t first) {
  archive_.number(first);
  archive_.number(draft_.part_count() - first);
}

std::vector<PlaitPart> RecordReader::compiled() {
  const std::int64_t first = archive_.number();
  std::vector<PlaitPart> parts;
  for (const std::string_view part : std::span(entry_.parts).subspan(first, archive_.number()))
    parts.push_back({part.data(), part.size()});
  return parts;
}

void RecordWriter::finish(const std::string& description) {
  archive_.text(description);
  draft_.add(archive_.bytes().data(), archive_.bytes().size());
}

RecordReader::RecordReader(base::CacheEntry entry)
    : entry_(std::move(entry)), archive_(entry_.parts.back()) {}

ir::Graph RecordReader::graph() {
  return archive_.graph([&](std::int64_t number) {
    return ir::Bytes(entry_.owner,
                     reinterpret_cast<const std::byte*>(entry_.parts.at(number).data()));
  });
}

}  // namespace plait::core
