// The numbers are those of the fields in onnx.proto.
#include "runtime/onnxruntime/model_writer.h"

#include <algorithm>

#include "base/fault.h"

namespace plait::onnxruntime {
namespace {

constexpr int kIrVersion = 10;

Message type_message(Ort::ConstTypeInfo type, bool trusts_sizes) {
  if (type.GetONNXType() == ONNX_TYPE_SEQUENCE) {
    const Ort::TypeInfo item = type.GetSequenceTypeInfo().GetSequenceElementType();
    return Message().nested(4, Message().nested(1, type_message(item.GetConst(), false)));
  }
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return {};
  const auto info = type.GetTensorTypeAndShapeInfo();
  Message tensor;
  tensor.integer(1, info.GetElementType());
  if (!info.HasShape()) return Message().nested(1, tensor);
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  const std::vector<std::int64_t> sizes = info.GetShape();
  Message shape;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Message dimension;
    if (trusts_sizes && sizes[axis] >= 0) dimension.integer(1, sizes[axis]);
    if (trusts_sizes && sizes[axis] < 0) dimension.text(2, names[axis]);
    shape.nested(1, dimension);
  }
  return Message().nested(1, tensor.nested(2, shape));
}

/// Null where the graph does not say.
Ort::ConstTypeInfo type_of(Ort::ConstValueInfo value) {
  const OrtTypeInfo* type = nullptr;
  const Ort::Status status(Ort::GetApi().GetValueInfoTypeInfo(value, &type));
  return Ort::ConstTypeInfo(status.IsOK() ? type : nullptr);
}

Message value_message(Ort::ConstValueInfo value, bool trusts_sizes) {
  Message message;
  message.text(1, value.GetName());
  const Ort::ConstTypeInfo type = type_of(value);
  if (type != nullptr) message.nested(2, type_message(type, trusts_sizes));
  return message;
}

Message tensor_message(Ort::ConstValue value, std::string_view name, bool borrows) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  Message tensor;
  for (const std::int64_t size : info.GetShape()) tensor.integer(1, size);
  tensor.integer(2, info.GetElementType()).text(8, name);
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    for (std::size_t i = 0; i < info.GetElementCount(); ++i)
      tensor.text(6, value.GetStringTensorElement(i));
    return tensor;
  }
  const std::string_view bytes(static_cast<const char*>(value.GetTensorRawData()),
                               value.GetTensorSizeInBytes());
  return borrows ? tensor.borrow(9, bytes) : tensor.text(9, bytes);
}

Message initializer_message(Ort::ConstValueInfo constant) {
  Ort::ConstValue value;
  Ort::ThrowOnError(constant.GetInitializer(value));
  if (value == nullptr)
    base::fail(base::Code::unsupported, "'", constant.GetName(), "' is not at hand");
  return tensor_message(value, constant.GetName(), /*borrows=*/true);
}

template <class T>
T scalar_of(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> list_of(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

Message attribute_message(Ort::ConstOpAttr attribute) {
  Message message;
  message.text(1, attribute.GetName());
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_FLOAT: return message.integer(20, 1).real(2, scalar_of<float>(attribute));
    case ORT_OP_ATTR_INT:
      return message.integer(20, 2).integer(3, scalar_of<std::int64_t>(attribute));
    case ORT_OP_ATTR_STRING:
      return message.integer(20, 3).text(4, scalar_of<std::string>(attribute));
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value value;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
      return message.integer(20, 4).nested(5, tensor_message(value.GetConst(), "", false));
    }
    case ORT_OP_ATTR_FLOATS:
      for (const float value : list_of<float>(attribute)) message.real(7, value);
      return message.integer(20, 6);
    case ORT_OP_ATTR_INTS:
      for (const std::int64_t value : list_of<std::int64_t>(attribute)) message.integer(8, value);
      return message.integer(20, 7);
    case ORT_OP_ATTR_STRINGS:
      for (const std::string& value : list_of<std::string>(attribute)) message.text(9, value);
      return message.integer(20, 8);
    default:
      base::fail(base::Code::unsupported, "attribute '", attribute.GetName(), "' cannot be read");
  }
}

using Trust = bool (*)(Ort::ConstValueInfo);

Message graph_message(const Cut& cut, Trust trusts_sizes);

Message node_message(Ort::ConstNode node) {
  const auto name_of = [](Ort::ConstValueInfo value) {
    return is_present(value) ? value.GetName() : "";
  };
  Message message;
  for (const Ort::ConstValueInfo input : node.GetInputs()) message.text(1, name_of(input));
  for (const Ort::ConstValueInfo output : node.GetOutputs()) message.text(2, name_of(output));
  message.text(3, node.GetName()).text(4, node.GetOperatorType()).text(7, node.GetDomain());
  for (const Ort::ConstOpAttr attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH) message.nested(5, attribute_message(attribute));
  }
  for (const auto& [name, graph] : node.GetSubgraphs()) {
    const Cut whole{graph.GetNodes(), graph.GetInputs(), graph.GetInitializers(),
                    graph.GetOutputs()};
    const Message body = graph_message(whole, [](Ort::ConstValueInfo) { return true; });
    message.nested(5, Message().text(1, name).integer(20, 5).nested(6, body));
  }
  return message;
}

Message graph_message(const Cut& cut, Trust trusts_sizes) {
  Message graph;
  for (const Ort::ConstNode node : cut.nodes) graph.nested(1, node_message(node));
  for (const auto constant : cut.constants) graph.nested(5, initializer_message(constant));
  for (const auto input : cut.inputs) graph.nested(11, value_message(input, trusts_sizes(input)));
  for (const auto output : cut.outputs)
    graph.nested(12, value_message(output, trusts_sizes(output)));
  return graph;
}

}  // namespace

Message write_model(Ort::ConstGraph graph, const Cut& cut, bool is_probe) {
  // ONNX Runtime enforces only the sizes of the model's own inputs. Those of other values may be of
  // one batch size or of one iteration.
  Trust trusts_sizes = [](Ort::ConstValueInfo value) {
    return value.IsRequiredGraphInput() || value.IsOptionalGraphInput();
  };
  if (graph.GetParentNode() != nullptr) trusts_sizes = [](Ort::ConstValueInfo) { return false; };
  if (is_probe) trusts_sizes = [](Ort::ConstValueInfo) { return true; };
  Message model;
  model.integer(1, kIrVersion);
  for (const auto& [domain, version] : graph.GetOperatorSets())
    model.nested(8, Message().text(1, domain).integer(2, version));
  return model.nested(7, graph_message(cut, trusts_sizes));
}

bool is_present(Ort::ConstValueInfo value) { return value != nullptr; }

std::vector<Ort::ConstValueInfo> reads_of(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetImplicitInputs();
  std::ranges::copy_if(node.GetInputs(), std::back_inserter(values), is_present);
  return values;
}

bool is_plain_tensor(Ort::ConstValueInfo value) {
  const Ort::ConstTypeInfo type = type_of(value);
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return false;
  const ONNXTensorElementDataType element = type.GetTensorTypeAndShapeInfo().GetElementType();
  return element != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED &&
         element < ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4;
}

}  // namespace plait::onnxruntime
