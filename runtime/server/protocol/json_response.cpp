#include <simdjson.h>

#include <array>
#include <charconv>
#include <cmath>

#include "graph/ir/dtype.h"
#include "runtime/server/protocol/json.h"
#include "runtime/server/protocol/json_value.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

template <class T>
void append_number(std::string& json, T value) {
  std::array<char, 32> digits;
  json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

/// JSON has no form for what is not finite. These are the words that Python's parsers read.
template <class T>
void append_real(std::string& json, T value) {
  if (!std::isfinite(value)) {
    json += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  const std::size_t start = json.size();
  append_number(json, value);
  // Parsers take the rest for integers, and lose the sign of zero or overflow.
  if (json.find_first_of(".e", start) == std::string::npos) json += ".0";
}

void append_element(std::string& json, const Output& output, std::int64_t index) {
  const Tensor& tensor = output.tensor;
  const auto dtype = static_cast<ir::DType>(tensor.type());
  if (dtype == ir::DType::string) {
    const std::string& text = tensor.texts()[index];
    if (!simdjson::validate_utf8(text)) {
      fail(Status::invalid, "output ", quote(output.name), " is not UTF-8: ask for binary_data");
    }
    json += json_text(text);
  } else if (dtype == ir::DType::f64) {
    append_real(json, ir::load_real(dtype, tensor.data(), index));
  } else if (ir::is_float(dtype)) {
    append_real(json, static_cast<float>(ir::load_real(dtype, tensor.data(), index)));
  } else if (const std::int64_t value = ir::load_integer(dtype, tensor.data(), index);
             dtype == ir::DType::boolean) {
    json += value != 0 ? "true" : "false";
  } else if (dtype == ir::DType::u64) {
    append_number(json, static_cast<std::uint64_t>(value));
  } else {
    append_number(json, value);
  }
}

/// `object` with a last field whose array is left open. The caller appends its items, so that a
/// large one is never copied, and then "]}".
std::string with_open_array(Json object, const char* name) {
  object[name] = Json::array();
  const std::string text = json_text(object);
  return text.substr(0, text.size() - 2);
}

}  // namespace

JsonResponse encode_json_response(const InferResponse& response) {
  Json head{{"model_name", response.model}, {"model_version", response.version}};
  if (!response.id.empty()) head["id"] = response.id;
  std::string json = with_open_array(std::move(head), "outputs");
  Body binary;
  bool has_binary = false;
  for (const Output& output : response.outputs) {
    if (json.back() != '[') json += ',';
    Json tensor{{"name", output.name},
                {"datatype", datatype_of(output.tensor.type()).name},
                {"shape", output.tensor.shape()}};
    if (output.binary) {
      const Body elements = binary_form(output.tensor);
      tensor["parameters"] = {{"binary_data_size", elements.size()}};
      json += json_text(tensor);
      binary.add(elements);
      has_binary = true;
      continue;
    }
    json += with_open_array(std::move(tensor), "data");
    for (std::size_t i = 0; i < output.tensor.size(); ++i) {
      if (i > 0) json += ',';
      append_element(json, output, static_cast<std::int64_t>(i));
    }
    json += "]}";
  }
  json += "]}";
  JsonResponse result{.body = Body(std::move(json))};
  if (has_binary) result.json_size = result.body.size();
  result.body.add(binary);
  return result;
}

}  // namespace plait::server
