#include "runtime/onnxruntime/partition.h"

#include <malloc.h>

#include <algorithm>
#include <cstring>

#include "base/fault.h"
#include "base/file.h"
#include "plait/error.h"

namespace plait::onnxruntime {
namespace {

/// Through a file, so that the weights are never in memory a third time.
Model compile(const Core& core, const CompileOptions& options, const Message& model) {
  const base::Descriptor file = base::temporary_file(model.pieces());
  return core.compile(base::str("/proc/self/fd/", file.number()), options);
}

template <class List, class Name>
std::size_t position_of(const std::string& name, const List& list, const Name& name_of) {
  const auto found = std::ranges::find(list, name, name_of);
  if (found == list.end())
    base::fail(base::Code::internal, "the fused node and its model differ in '", name, "'");
  return found - list.begin();
}

Tensor borrowed(Ort::ConstValue value) {
  if (value == nullptr || !value.HasValue()) return Tensor::none();
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const auto type = static_cast<DataType>(info.GetElementType());
  if (type != DataType::string)
    return Tensor::wrap(type, info.GetShape(), value.GetTensorRawData(),
                        value.GetTensorSizeInBytes());
  std::vector<std::string> texts(info.GetElementCount());
  for (std::size_t i = 0; i < texts.size(); ++i) texts[i] = value.GetStringTensorElement(i);
  return Tensor::strings(std::move(texts), info.GetShape());
}

void copy(const Tensor& tensor, Ort::UnownedValue to) {
  if (static_cast<DataType>(to.GetTensorTypeAndShapeInfo().GetElementType()) != tensor.type())
    throw Error(ErrorCode::unsupported, "an output's type is not the one that the graph declares");
  if (tensor.byte_size() > 0)
    std::memcpy(to.GetTensorMutableRawData(), tensor.data(), tensor.byte_size());
  std::size_t index = 0;
  for (const std::string& text : tensor.texts())
    std::ranges::copy(text, to.GetResizedStringTensorElementBuffer(index++, text.size()));
}

}  // namespace

Partition::Partition(const Core& core, const CompileOptions& options, Ort::ConstGraph graph,
                     const Cut& cut)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      model_(compile(core, options, write_model(graph, cut))) {
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    // By now ONNX Runtime has freed its copies of the weights, into the heap.
    malloc_trim(0);
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<Partition*>(self)->run(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void Partition::attach(Ort::ConstNode fused) {
  const std::vector<Ort::ConstValueInfo> given = fused.GetInputs();
  for (const TensorInfo& input : model_.inputs())
    inputs_.push_back(position_of(input.name, given, [](auto value) { return value.GetName(); }));
  for (const Ort::ConstValueInfo output : fused.GetOutputs())
    outputs_.push_back(position_of(output.GetName(), model_.outputs(), &TensorInfo::name));
}

void Partition::run(Ort::KernelContext context) const {
  std::vector<NamedTensor> inputs;
  inputs.reserve(inputs_.size());
  for (const std::size_t position : inputs_)
    inputs.push_back({model_.inputs()[inputs.size()].name, borrowed(context.GetInput(position))});
  const Tensors results = model_.infer(Tensors(std::move(inputs)));
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& result = results[outputs_[i]];
    copy(result, context.GetOutput(i, result.shape()));
  }
}

OrtStatus* current_status() noexcept {
  const auto status = [](OrtErrorCode code, const char* message) {
    return Ort::GetApi().CreateStatus(code, message);
  };
  try {
    throw;
  } catch (const Error& error) {
    // After ORT_EP_FAIL, a session in Python starts again without the provider.
    return status(error.code() == ErrorCode::invalid_argument ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL,
                  error.what());
  } catch (const std::exception& error) {
    return status(ORT_EP_FAIL, error.what());
  } catch (...) {
    return status(ORT_EP_FAIL, "an unknown error");
  }
}

}  // namespace plait::onnxruntime
