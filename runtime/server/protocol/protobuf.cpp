#include "runtime/server/protocol/protobuf.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/server/protocol/messages.pb.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

using onnx::Field;
using onnx::WireType;

using Request = pb::ModelInferRequest;

constexpr int kKey = pb::Parameter::kKeyFieldNumber;
constexpr int kValue = pb::Parameter::kValueFieldNumber;
constexpr int kInt64 = pb::Parameter::Value::kInt64ParamFieldNumber;
constexpr int kUint64 = pb::Parameter::Value::kUint64ParamFieldNumber;

/// The name of an entry in a map of parameters.
std::string_view parameter_name(std::string_view entry) {
  const std::string_view name = bytes_field(entry, kKey);
  bool is_zero = true;
  for_each_field(bytes_field(entry, kValue), [&](const onnx::Field& field) {
    is_zero =
        is_zero && (field.number() == kInt64 || field.number() == kUint64) && field.integer() == 0;
  });
  check_parameter(name, is_zero);
  return name;
}

std::uint64_t count_parameter(std::string_view entry) {
  std::uint64_t count = 0;
  for_each_field(bytes_field(entry, kValue), [&](const Field& field) {
    if (field.number() != kUint64 && (field.number() != kInt64 || field.integer() < 0)) {
      fail(Status::invalid, quote(bytes_field(entry, kKey)), " must be an integer from 0");
    }
    count = static_cast<std::uint64_t>(field.integer());
  });
  return count;
}

template <class Real>
void add_reals(InputBuilder& input, std::string_view bytes) {
  for (Real value = 0; !bytes.empty(); bytes.remove_prefix(sizeof value)) {
    if (bytes.size() < sizeof value) input.reject("ends within a number");
    std::memcpy(&value, bytes.data(), sizeof value);
    input.add(double{value});
  }
}

/// 0 where only raw contents will do.
std::uint64_t contents_field(DataType type) {
  using Contents = pb::TensorContents;
  switch (type) {
    case DataType::boolean: return Contents::kBoolContentsFieldNumber;
    case DataType::i8:
    case DataType::i16:
    case DataType::i32: return Contents::kIntContentsFieldNumber;
    case DataType::i64: return Contents::kInt64ContentsFieldNumber;
    case DataType::u8:
    case DataType::u16:
    case DataType::u32: return Contents::kUintContentsFieldNumber;
    case DataType::u64: return Contents::kUint64ContentsFieldNumber;
    case DataType::f32: return Contents::kFp32ContentsFieldNumber;
    case DataType::f64: return Contents::kFp64ContentsFieldNumber;
    case DataType::string: return Contents::kBytesContentsFieldNumber;
    default: return 0;
  }
}

/// One field of a TensorContents.
void add_contents(InputBuilder& input, const Field& field) {
  const Datatype& datatype = input.datatype();
  if (field.number() != contents_field(datatype.type)) {
    input.reject("is ", datatype.name, ", but has the contents of another type");
  }
  if (datatype.type == DataType::string) return input.add(field.bytes());
  if (datatype.type == DataType::f32)
    return add_reals<float>(input, field.elements(WireType::fixed32));
  if (datatype.type == DataType::f64)
    return add_reals<double>(input, field.elements(WireType::fixed64));
  for (std::string_view rest = field.elements(WireType::varint); !rest.empty();) {
    const std::int64_t value = onnx::take_varint(rest);
    datatype.type == DataType::u64 ? input.add(static_cast<std::uint64_t>(value))
                                   : input.add(value);
  }
}

NamedTensor decode_input(std::string_view message, const std::string_view* raw, std::size_t& room) {
  std::string_view name;
  std::string_view datatype;
  std::string_view contents;
  Shape shape;
  for_each_field(message, [&](const Field& field) {
    switch (field.number()) {
      case pb::Tensor::kNameFieldNumber: name = field.bytes(); break;
      case pb::Tensor::kDatatypeFieldNumber: datatype = field.bytes(); break;
      case pb::Tensor::kShapeFieldNumber:
        for (auto rest = field.elements(WireType::varint);
             !rest.empty() && shape.size() <= kMostAxes;) {
          shape.push_back(onnx::take_varint(rest));
        }
        break;
      case pb::Tensor::kParametersFieldNumber: parameter_name(field.bytes()); break;
      case pb::Tensor::kContentsFieldNumber: contents = field.bytes(); break;
    }
  });
  InputBuilder input(name, datatype, std::move(shape), room);
  if (raw != nullptr) {
    if (!contents.empty()) input.reject("has both contents and raw_input_contents");
    return input.from_binary(*raw);
  }
  for_each_field(contents, [&](const Field& field) { add_contents(input, field); });
  return input.finish();
}

WantedOutput decode_output(std::string_view message) {
  WantedOutput output{std::string(bytes_field(message, pb::RequestedOutput::kNameFieldNumber))};
  for_each_field(message, [&](const Field& field) {
    if (field.number() == pb::RequestedOutput::kParametersFieldNumber &&
        parameter_name(field.bytes()) == "classification")
      output.classes = count_parameter(field.bytes());
  });
  return output;
}

/// Appends a field whose bytes stay where they are. Generated code would copy them.
void add_field(Body& message, int number, const Body& bytes) {
  using Writer = google::protobuf::io::CodedOutputStream;
  std::array<std::uint8_t, 16> head{};
  std::uint8_t* end = Writer::WriteTagToArray(number << 3 | int(WireType::bytes), head.data());
  message.add(Body(std::string(head.data(), Writer::WriteVarint64ToArray(bytes.size(), end))));
  message.add(bytes);
}

void describe(const std::string& name, const Tensor& tensor, pb::Tensor& description) {
  description.set_name(name);
  description.set_datatype(datatype_of(tensor.type()).name);
  description.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
}

Body encode_response(const InferResponse& response, pb::ModelInferResponse head) {
  head.set_model_name(response.model);
  head.set_model_version(response.version);
  if (!response.id.empty()) head.set_id(response.id);
  for (const Output& out : response.outputs) describe(out.name, out.tensor, *head.add_outputs());
  Body body(head.SerializeAsString());
  for (const Output& out : response.outputs) {
    add_field(body, head.kRawOutputContentsFieldNumber, binary_form(out.tensor));
  }
  return body;
}

}  // namespace

void for_each_field(std::string_view message, const std::function<void(const Field&)>& visit) {
  try {
    while (const std::optional<Field> field = onnx::take_field(message)) visit(*field);
  } catch (const base::Fault& fault) {
    if (fault.code() != base::Code::invalid_model) throw;
    fail(Status::invalid, "the message is cut off, or is not the protobuf that the method takes");
  }
}

std::string_view bytes_field(std::string_view message, std::uint64_t number) {
  std::string_view bytes;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == number) bytes = field.bytes();
  });
  return bytes;
}

InferRequest decode_protobuf_request(std::string_view message, std::size_t room) {
  InferRequest request;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> raw;
  for_each_field(message, [&](const Field& field) {
    switch (field.number()) {
      case Request::kModelNameFieldNumber: request.model = field.bytes(); break;
      case Request::kModelVersionFieldNumber: request.version = field.bytes(); break;
      case Request::kIdFieldNumber: request.id = as_utf8(field.bytes()); break;
      case Request::kParametersFieldNumber: {
        const std::string_view name = parameter_name(field.bytes());
        if (name == "priority") request.priority = count_parameter(field.bytes());
        if (name == "timeout") request.timeout = count_parameter(field.bytes());
        break;
      }
      case Request::kInputsFieldNumber: inputs.push_back(field.bytes()); break;
      case Request::kOutputsFieldNumber:
        request.outputs.push_back(decode_output(field.bytes()));
        break;
      case Request::kRawInputContentsFieldNumber: raw.push_back(field.bytes()); break;
    }
    check_tensor_count(std::max({inputs.size(), raw.size(), request.outputs.size()}));
  });
  if (!raw.empty() && raw.size() != inputs.size()) {
    fail(Status::invalid, "the request has ", inputs.size(), " inputs, but ", raw.size(),
         " raw_input_contents");
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    request.inputs.push_back(decode_input(inputs[i], raw.empty() ? nullptr : &raw[i], room));
  }
  return request;
}

Body encode_protobuf_request(const Tensors& inputs) {
  Request head;
  for (const auto& [name, tensor] : inputs) describe(name, tensor, *head.add_inputs());
  Body body(head.SerializeAsString());
  for (const auto& [name, tensor] : inputs) {
    add_field(body, Request::kRawInputContentsFieldNumber, binary_form(tensor));
  }
  return body;
}

Body encode_protobuf_response(const InferResponse& response) {
  return encode_response(response, {});
}

Body encode_protobuf_stream_response(const InferResponse& response) {
  // By this, Triton's clients know a request's last reply.
  pb::ModelInferResponse last;
  pb::Parameter& mark = *last.add_parameters();
  mark.set_key("triton_final_response");
  mark.mutable_value()->set_bool_param(true);
  pb::ModelStreamInferResponse head;
  if (response.failure) head.set_error_message(response.failure->what());
  Body body(head.SerializeAsString());
  add_field(body, head.kInferResponseFieldNumber, encode_response(response, std::move(last)));
  return body;
}

}  // namespace plait::server
