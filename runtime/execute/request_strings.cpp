#include "runtime/execute/request_strings.h"

#include "base/fault.h"
#include "graph/ir/pattern.h"
#include "kernels/reference/text.h"
#include "runtime/execute/packing.h"

namespace plait::core {
namespace {

/// What the table takes for a text, beside its characters.
constexpr std::size_t kEntryBytes = 80;

template <class Convert>
Tensor for_each_item(const Tensor& sequence, const Convert& convert) {
  std::vector<Tensor> items;
  for (const Tensor& item : sequence.items()) items.push_back(convert(item));
  return sequence.kind() == Tensor::Kind::map
             ? Tensor::map(items[0], items[1])
             : Tensor::sequence(DataType::string, std::move(items));
}

}  // namespace

void Texts::use_constants(const ir::Strings& constants) {
  constants_ = &constants;
  own_.check_against(constants);
}

const std::string& Texts::text_at(const Tensor& tensor, std::size_t index) const {
  static const std::string kEmpty;
  const std::int64_t element = static_cast<const std::int64_t*>(tensor.data())[index];
  if (element == 0) return kEmpty;
  const std::string* text = own_.find(element);
  if (text == nullptr) text = constants_->find(element);
  if (text == nullptr)
    base::fail(base::Code::invalid_model, "the model has done arithmetic on strings");
  return *text;
}

Tensor Texts::encode(const Tensor& tensor) {
  if (!may_have_strings(tensor)) return tensor;
  if (tensor.kind() == Tensor::Kind::sequence || tensor.kind() == Tensor::Kind::map) {
    return for_each_item(tensor, [this](const Tensor& item) { return encode(item); });
  }
  if (tensor.kind() != Tensor::Kind::strings) {
    base::fail(base::Code::invalid_argument, "a tensor of strings must come from Tensor::strings");
  }
  Tensor encoded = uninitialised(DataType::string, tensor.shape(), base::Use::uncounted);
  auto* next = static_cast<std::int64_t*>(encoded.data());
  for (const std::string& text : tensor.texts()) *next++ = own_.add(text);
  return encoded;
}

Tensor Texts::decode(const Tensor& tensor, base::Charge& charge) const {
  if (!may_have_strings(tensor)) return tensor;
  if (tensor.kind() == Tensor::Kind::sequence || tensor.kind() == Tensor::Kind::map) {
    return for_each_item(tensor, [&](const Tensor& item) { return decode(item, charge); });
  }
  std::size_t bytes = tensor.size() * sizeof(std::string);
  for (std::size_t i = 0; i < tensor.size(); ++i) bytes += text_at(tensor, i).size();
  charge.add(bytes);
  std::vector<std::string> texts;
  texts.reserve(tensor.size());
  for (std::size_t i = 0; i < tensor.size(); ++i) texts.push_back(text_at(tensor, i));
  return Tensor::strings(std::move(texts), tensor.shape());
}

Tensor Texts::apply(const ir::Attrs& attrs, std::span<const Tensor> operands,
                    base::Charge& charge) {
  const std::string& function = attrs.text("function");
  const ir::DType type = attrs.dtype("to");
  const Tensor& x = operands[0];
  Tensor result = uninitialised(static_cast<DataType>(type), x.shape());
  std::vector<std::string_view> parts;
  const std::string* divided = nullptr;
  const auto parts_of = [&](const std::string& text) -> const std::vector<std::string_view>& {
    if (std::exchange(divided, &text) != &text) {
      parts = reference::split_text(text, attrs.text("delimiter"), attrs.integer("splits"));
    }
    return parts;
  };
  const auto matches = function == "match" ? ir::full_matcher(attrs.text("pattern")) : nullptr;
  for (std::int64_t i = 0; std::cmp_less(i, x.size()); ++i) {
    const auto give = [&](std::string_view text) {
      const std::size_t known = own_.texts().size();
      ir::store_integer(type, result.data(), i, own_.add(text));
      if (own_.texts().size() > known) charge.add(kEntryBytes + text.size());
    };
    if (function == "format") {
      give(reference::format_number(static_cast<ir::DType>(x.type()), x.data(), i));
    } else if (function == "parse") {
      reference::parse_number(text_at(x, i), type, result.data(), i);
    } else if (matches) {
      ir::store_integer(type, result.data(), i, matches(text_at(x, i)) ? 1 : 0);
    } else if (function == "concat") {
      give(text_at(x, i) + text_at(operands[1], i));
    } else if (function == "count_parts") {
      ir::store_integer(type, result.data(), i, std::ssize(parts_of(text_at(x, i))));
    } else if (function == "part") {
      const std::int64_t index = operands[1].values<std::int64_t>()[i];
      give(index < std::ssize(parts_of(text_at(x, i))) ? parts[index] : "");
    } else {
      give(reference::with_case(text_at(x, i), function == "upper"));
    }
  }
  own_.check_against(*constants_);
  return result;
}

}  // namespace plait::core
