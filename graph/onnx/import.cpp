#include "graph/onnx/import.h"

#include "graph/ir/fault.h"
#include "graph/onnx/foreign.h"
#include "graph/onnx/mapped_file.h"
#include "graph/onnx/messages.h"
#include "graph/onnx/tensors.h"
#include "graph/onnx/translate.h"

namespace plait::onnx {
namespace {

ModelMessage parse_or_explain(std::string_view bytes) {
  if (bytes.empty()) ir::fail(ir::Code::invalid_model, "the file is empty");
  try {
    return parse_model(bytes);
  } catch (const ir::Fault&) {
    if (const auto found = describe_foreign(bytes)) ir::fail(ir::Code::invalid_model, *found);
    throw;
  }
}

[[noreturn]] void fail_to_load(std::string_view what) {
  const ir::Fault fault = ir::current_fault();
  // The only argument is the model.
  const bool argument = fault.code() == ir::Code::invalid_argument;
  ir::fail(argument ? ir::Code::invalid_model : fault.code(), "cannot load ", what, ": ",
           fault.what());
}

}  // namespace

ir::Graph import_model(const std::filesystem::path& path, ir::Evaluator evaluator) {
  try {
    const MappedFile file(path);
    const ModelMessage model = parse_or_explain(file.bytes());
    file.release(file.bytes());
    TensorLoader tensors(file, path);
    return translate(model, tensors, evaluator);
  } catch (const std::exception&) {
    fail_to_load(ir::str("'", path.string(), "'"));
  }
}

ir::Graph import_bytes(std::string_view bytes, ir::Evaluator evaluator) {
  try {
    TensorLoader tensors;
    return translate(parse_or_explain(bytes), tensors, evaluator);
  } catch (const std::exception&) {
    fail_to_load("the model");
  }
}

}  // namespace plait::onnx
