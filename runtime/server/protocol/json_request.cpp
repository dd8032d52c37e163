#include <simdjson.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "runtime/server/protocol/json.h"
#include "runtime/server/protocol/json_value.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

namespace dom = simdjson::dom;

[[noreturn]] void fail_too_deep() {
  fail(Status::invalid, "the JSON is nested over ", kDeepestJson, " deep");
}

/// simdjson does not say where a text goes wrong, so a slower parser reads it, and keeps nothing.
class FaultFinder final : public Json::json_sax_t {
 public:
  /// As " at input[3]", or empty.
  std::string place() const {
    std::string path;
    for (const auto& [key, index] : levels_) {
      if (index >= 0) path += base::str("[", index, "]");
      if (!key.empty()) path += (path.empty() ? "" : ".") + key;
    }
    return path.empty() ? "" : " at " + path;
  }

  std::string cause;

 private:
  struct Level {
    std::string key;
    std::int64_t index;  ///< -1 in an object.
  };

  bool enter(std::int64_t index) {
    if (levels_.size() > kDeepestJson) fail_too_deep();
    levels_.push_back({"", index});
    return true;
  }
  bool next() {
    if (levels_.empty()) return true;
    levels_.back().key.clear();
    if (levels_.back().index >= 0) ++levels_.back().index;
    return true;
  }
  bool leave() {
    levels_.pop_back();
    return next();
  }

  bool null() override { return next(); }
  bool boolean(bool) override { return next(); }
  bool number_integer(number_integer_t) override { return next(); }
  bool number_unsigned(number_unsigned_t) override { return next(); }
  bool number_float(number_float_t, const string_t&) override { return next(); }
  bool string(string_t&) override { return next(); }
  bool binary(binary_t&) override { return next(); }
  bool start_object(std::size_t) override { return enter(-1); }
  bool start_array(std::size_t) override { return enter(0); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& name) override {
    levels_.back().key = shortened(name, 40);
    return true;
  }
  bool parse_error(std::size_t, const std::string&, const Json::exception& fault) override {
    cause = std::strchr(fault.what(), ' ') + 1;
    return false;
  }

  std::vector<Level> levels_;
};

/// A parsed object, which lives as long as this does.
class Document {
 public:
  explicit Document(std::string_view json, bool has_tensors = false) {
    simdjson::error_code error = parser_.allocate(json.size(), kDeepestJson);
    dom::element root;
    if (!error) error = parser_.parse(json.empty() ? "" : json.data(), json.size()).get(root);
    if (error == simdjson::DEPTH_ERROR) fail_too_deep();
    if (error) {
      if (has_tensors && (json.find("NaN") != json.npos || json.find("Infinity") != json.npos)) {
        fail(Status::invalid,
             "the body is not valid JSON in UTF-8: NaN and Infinity can be sent "
             "only as binary data");
      }
      FaultFinder finder;
      if (Json::sax_parse(json, static_cast<Json::json_sax_t*>(&finder)))
        finder.cause = simdjson::error_message(error);
      fail(Status::invalid, "the body is not valid JSON in UTF-8", finder.place(), ": ",
           finder.cause);
    }
    if (root.get(root_)) fail(Status::invalid, "the body must be a JSON object");
  }

  dom::object root() const { return root_; }

 private:
  dom::parser parser_;
  dom::object root_;
};

template <class T>
T as(dom::element element, std::string_view what, std::string_view kind) {
  T value{};
  if (!element.get(value)) return value;
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    // Some languages write every number as a real one.
    const double real = element.is_double() ? element.get_double().value_unsafe() : -1;
    if (real >= 0 && real <= 0x1p53 && real == std::trunc(real)) return static_cast<T>(real);
  }
  fail(Status::invalid, what, " must be ", kind);
}

/// Null counts as left out, as some clients write that.
template <class T>
std::optional<T> optional_field(dom::object object, std::string_view name, std::string_view kind) {
  dom::element element;
  if (object[name].get(element) || element.is_null()) return std::nullopt;
  return as<T>(element, quote(name), kind);
}

template <class T>
T field(dom::object object, std::string_view owner, std::string_view name, std::string_view kind) {
  if (const std::optional<T> value = optional_field<T>(object, name, kind)) return *value;
  fail(Status::invalid, owner, " needs ", quote(name), ", as ", kind);
}

template <class T>
std::optional<T> parameter(dom::object owner, std::string_view name, std::string_view kind) {
  const auto parameters = optional_field<dom::object>(owner, "parameters", "an object");
  if (!parameters) return std::nullopt;
  for (const dom::key_value_pair given : *parameters) {
    std::uint64_t number = 1;
    check_parameter(given.key, given.value.get(number) == simdjson::SUCCESS && number == 0);
  }
  return optional_field<T>(*parameters, name, kind);
}

void add_element(InputBuilder& input, dom::element element) {
  switch (element.type()) {
    case dom::element_type::DOUBLE: return input.add(element.get_double().value_unsafe());
    case dom::element_type::INT64: return input.add(element.get_int64().value_unsafe());
    case dom::element_type::UINT64: return input.add(element.get_uint64().value_unsafe());
    case dom::element_type::STRING: return input.add(element.get_string().value_unsafe());
    case dom::element_type::BOOL:
      if (input.datatype().type != DataType::boolean) break;
      return input.add(std::int64_t{element.get_bool().value_unsafe()});
    case dom::element_type::ARRAY:
      input.reject("is not nested as its shape ", input.shape(), " is");
    default: break;
  }
  input.reject("is ", input.datatype().name, ", which cannot hold ",
               shortened(simdjson::minify(element), 40));
}

/// The data are either flat, or nested exactly as the shape is.
void add_elements(InputBuilder& input, dom::array data, std::size_t axis) {
  const Shape& shape = input.shape();
  const bool nested = axis > 0 || (data.begin() != data.end() && (*data.begin()).is_array());
  std::int64_t count = 0;
  for (const dom::element element : data) {
    ++count;
    dom::array inner;
    if (!nested || axis + 1 >= shape.size()) {
      add_element(input, element);
    } else if (element.get(inner)) {
      input.reject("is not nested as its shape ", shape, " is");
    } else {
      add_elements(input, inner, axis + 1);
    }
  }
  if (nested && count != shape[axis]) {
    input.reject("has ", count, " items along axis ", axis, ", but its shape is ", shape);
  }
}

NamedTensor decode_input(dom::object object, std::string_view& binary, std::size_t& room) {
  const auto name = field<std::string_view>(object, "each input", "name", "a string");
  const std::string owner = "input " + quote(name);
  Shape shape;
  for (const dom::element extent : field<dom::array>(object, owner, "shape", "an array")) {
    shape.push_back(as<std::int64_t>(extent, "each size in a shape", "an integer of 64 bits"));
    if (shape.size() > kMostAxes) break;
  }
  InputBuilder input(name, field<std::string_view>(object, owner, "datatype", "a string"),
                     std::move(shape), room);
  const auto size = parameter<std::uint64_t>(object, "binary_data_size", "a count of bytes");
  if (!size) {
    add_elements(input, field<dom::array>(object, owner, "data", "an array"), 0);
    return input.finish();
  }
  if (optional_field<dom::element>(object, "data", "")) {
    input.reject("has both 'data' and 'binary_data_size'");
  }
  if (*size > binary.size()) {
    input.reject(
        "has a binary_data_size of ", *size, ", but only ", binary.size(),
        " bytes are left after the JSON, whose size Inference-Header-Content-Length gives");
  }
  const std::string_view bytes = binary.substr(0, *size);
  binary.remove_prefix(*size);
  return input.from_binary(bytes);
}

dom::array limited(dom::array tensors) {
  check_tensor_count(tensors.size());
  return tensors;
}

}  // namespace

InferRequest decode_json_request(std::string_view json, std::string_view binary, std::size_t room) {
  constexpr std::string_view kCount = "an integer from 0";
  constexpr std::string_view kFlag = "true or false";
  const Document document(json, /*has_tensors=*/true);
  const dom::object root = document.root();
  InferRequest request{
      .id = std::string(optional_field<std::string_view>(root, "id", "a string").value_or("")),
      .priority = parameter<std::uint64_t>(root, "priority", kCount).value_or(0),
      .timeout = parameter<std::uint64_t>(root, "timeout", kCount).value_or(0),
      .binary_outputs = parameter<bool>(root, "binary_data_output", kFlag).value_or(false)};
  for (const dom::element input :
       limited(field<dom::array>(root, "the request", "inputs", "an array"))) {
    request.inputs.push_back(
        decode_input(as<dom::object>(input, "each input", "an object"), binary, room));
  }
  if (!binary.empty()) {
    fail(Status::invalid, "the body has ", binary.size(), " bytes that belong to no input");
  }
  if (const auto outputs = optional_field<dom::array>(root, "outputs", "an array")) {
    for (const dom::element element : limited(*outputs)) {
      const auto output = as<dom::object>(element, "each output", "an object");
      request.outputs.push_back(
          {std::string(field<std::string_view>(output, "each output", "name", "a string")),
           parameter<bool>(output, "binary_data", kFlag).value_or(request.binary_outputs),
           parameter<std::uint64_t>(output, "classification", kCount).value_or(0)});
    }
  }
  return request;
}

TextRequestHead decode_json_text_head(std::string_view json) {
  const Document document(json);
  const dom::object root = document.root();
  const auto priority = optional_field<std::int64_t>(root, "priority", "an integer").value_or(0);
  const auto seconds = optional_field<double>(root, "timeout", "a number of seconds");
  constexpr std::int64_t kMost = std::numeric_limits<int>::max();
  if (priority < -kMost || priority > kMost)
    fail(Status::invalid, "'priority' must be from ", -kMost, " to ", kMost);
  if (seconds && *seconds <= 0) fail(Status::invalid, "'timeout' must be above 0 seconds");
  std::optional<std::size_t> affinity;
  for (const char* name : {"prompt_cache_key", "cache_salt"}) {
    if (std::string_view salt; root[name].get(salt) == simdjson::SUCCESS && !salt.empty())
      affinity = std::hash<std::string_view>()(salt);
  }
  return {std::string(optional_field<std::string_view>(root, "model", "a string").value_or("")),
          static_cast<int>(priority),
          static_cast<std::uint64_t>(std::ceil(std::min(seconds.value_or(0), 1e9) * 1e6)),
          affinity};
}

RepositoryRequest decode_json_repository_request(std::string_view json) {
  if (json.empty()) return {};
  const Document document(json);
  RepositoryRequest request{
      .only_ready =
          optional_field<bool>(document.root(), "ready", "true or false").value_or(false)};
  if (const auto given = optional_field<dom::object>(document.root(), "parameters", "an object")) {
    for (const dom::key_value_pair each : *given) request.parameters.emplace_back(each.key);
  }
  return request;
}

}  // namespace plait::server
