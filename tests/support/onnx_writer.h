#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "graph/ir/graph.h"

// Writes ONNX's messages, also those that no real writer would. A message is its fields, joined
// with +, and each function returns one field of the message named in its comment.
namespace plait::onnx::test {

using Strings = std::vector<std::string>;

std::string field(int number, std::int64_t value);
std::string field(int number, const std::string& bytes);
std::string raw(const std::vector<float>& values);

/// GraphProto. A size is a number or a name, and the element type is f32 unless given.
std::string input(const std::string& name, const Strings& sizes, int type = 1);
std::string output(const std::string& name);
std::string node(const std::string& op_type, const Strings& inputs, const Strings& outputs,
                 const std::string& more = {});
/// `data` is the TensorProto's fields that hold the elements.
std::string initializer(const std::string& name, const std::vector<std::int64_t>& dims,
                        const std::string& data, int type = 1);

/// NodeProto.
std::string integer_attribute(const std::string& name, std::int64_t value);
std::string integers_attribute(const std::string& name, const std::vector<std::int64_t>& values);
std::string graph_attribute(const std::string& name, const std::string& graph);

/// A whole ModelProto, to which functions may be added.
std::string model(const std::string& graph, int opset = 18);

ir::Graph imported(const std::string& bytes);

/// "invalid_model: ...", for the fault that `action` throws; empty if it throws none.
std::string fault_of(const std::function<void()>& action);
std::string fault_of(const std::string& bytes);

}  // namespace plait::onnx::test
