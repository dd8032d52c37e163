#include "graph/onnx/custom.h"

namespace plait::onnx {
namespace {

void add_attribute(ir::Attrs& attrs, const AttributeMessage& attribute) {
  const std::string key = base::str("@", attribute.name);
  std::vector<float> reals;
  Names texts;
  switch (attribute.kind) {
    case AttributeKind::integer: return attrs.set({key, attribute.integer});
    case AttributeKind::integers: return attrs.set({key, attribute.integers});
    case AttributeKind::real: reals = {attribute.real}; break;
    case AttributeKind::reals: reals = attribute.reals; break;
    case AttributeKind::text: texts = {attribute.bytes}; break;
    case AttributeKind::texts: texts = attribute.texts; break;
    default:
      refuse("for a plugin's operator, attribute '", attribute.name,
             "', which holds neither numbers nor strings,");
  }
  constexpr std::size_t kLongest = 10'000;
  if (reals.size() + texts.size() > kLongest) {
    refuse("attribute '", attribute.name, "', with over ", kLongest, " floats or strings,");
  }
  if (reals.empty() && texts.empty()) attrs.set({key, Shape()});
  for (std::size_t i = 0; i < reals.size(); ++i) {
    attrs.set({base::str(key, "#", i), static_cast<double>(reals[i])});
  }
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (texts[i].find('\0') != std::string_view::npos)
      refuse("a NUL in attribute '", attribute.name, "'");
    attrs.set({base::str(key, "#", i), texts[i]});
  }
}

}  // namespace

Results lower_custom(const CustomOperators& operators, const std::string& name,
                     const std::vector<AttributeMessage>& attributes, Operation& operation) {
  ir::Builder& builder = operation.builder();
  ir::Node node{.op = Op::custom, .name = builder.name()};
  Integers absent;
  for (std::size_t i = 0; i < operation.input_count(); ++i) {
    if (!operation.has_input(i)) {
      absent.push_back(static_cast<std::int64_t>(i));
      continue;
    }
    const Expr input = operation.input(i);
    if (input.dtype() == DType::string) refuse("for a plugin's operator, an input of strings");
    node.inputs.push_back(input.id());
  }
  node.attrs = {{"operator", std::string_view(name)}, {"absent", absent}};
  for (const AttributeMessage& attribute : attributes) add_attribute(node.attrs, attribute);

  Results outputs;
  for (const auto& [dtype, shape] : operators.infer(builder, node)) {
    node.attrs.set({"index", outputs.size()});
    node.attrs.set({"to", dtype});
    node.attrs.set({"shape", shape});
    outputs.emplace_back(Expr(builder, builder.add(Op::custom, node.inputs, node.attrs)));
  }
  if (outputs.size() < operation.output_count()) {
    reject("it has ", operation.output_count(), " outputs, but the operator gives ",
           outputs.size());
  }
  return outputs;
}

}  // namespace plait::onnx
