#include "tests/support/onnx_writer.h"

#include <map>

#include "base/fault.h"
#include "graph/onnx/import.h"
#include "kernels/reference/evaluate.h"

namespace plait::onnx::test {
namespace {

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

}  // namespace

std::string field(int number, std::int64_t value) { return varint(number << 3) + varint(value); }

std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string raw(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

std::string input(const std::string& name, const Strings& sizes, int type) {
  std::string shape;
  for (const std::string& size : sizes) {
    const bool number = !size.empty() && size.find_first_not_of("-0123456789") == std::string::npos;
    shape += field(1, number ? field(1, std::stoll(size)) : field(2, size));
  }
  return field(11, field(1, name) + field(2, field(1, field(1, type) + field(2, shape))));
}

std::string output(const std::string& name) { return field(12, field(1, name)); }

std::string node(const std::string& op_type, const Strings& inputs, const Strings& outputs,
                 const std::string& more) {
  std::string fields = field(4, op_type) + more;
  for (const std::string& name : inputs) fields += field(1, name);
  for (const std::string& name : outputs) fields += field(2, name);
  return field(1, fields);
}

std::string initializer(const std::string& name, const std::vector<std::int64_t>& dims,
                        const std::string& data, int type) {
  std::string fields = field(8, name) + field(2, type) + data;
  for (const std::int64_t dim : dims) fields += field(1, dim);
  return field(5, fields);
}

std::string integer_attribute(const std::string& name, std::int64_t value) {
  return field(5, field(1, name) + field(20, 2) + field(3, value));
}

std::string integers_attribute(const std::string& name, const std::vector<std::int64_t>& values) {
  std::string fields = field(1, name) + field(20, 7);
  for (const std::int64_t value : values) fields += field(8, value);
  return field(5, fields);
}

std::string graph_attribute(const std::string& name, const std::string& graph) {
  return field(5, field(1, name) + field(20, 5) + field(6, graph));
}

std::string model(const std::string& graph, int opset) {
  return field(1, 8) + field(7, graph) + field(8, field(2, opset));
}

ir::Graph imported(const std::string& bytes) {
  // A copy of the exact size, so that a sanitizer sees any read past the end.
  const std::vector<char> copy(bytes.begin(), bytes.end());
  ir::Graph graph = import_bytes({copy.data(), copy.size()}, reference::evaluate).graph;
  ir::verify(graph);
  return graph;
}

std::string fault_of(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const base::Fault& fault) {
    const std::map<base::Code, std::string> names{{base::Code::not_found, "not_found"},
                                                  {base::Code::invalid_model, "invalid_model"},
                                                  {base::Code::unsupported, "unsupported"},
                                                  {base::Code::out_of_memory, "out_of_memory"}};
    return (names.contains(fault.code()) ? names.at(fault.code()) : "other") + ": " + fault.what();
  }
}

std::string fault_of(const std::string& bytes) {
  return fault_of([&] { imported(bytes); });
}

}  // namespace plait::onnx::test
