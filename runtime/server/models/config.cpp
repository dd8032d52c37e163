#include "runtime/server/models/config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "runtime/server/protocol/messages.pb.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

namespace io = google::protobuf::io;

constexpr int kDeepest = 32;
constexpr unsigned kMostInstances = 4096;

/// Where the fields of a message type stand, such as "instance_group.", from `message` down.
std::string path_to(std::string_view type, const google::protobuf::Descriptor& message) {
  for (int i = 0; i < message.field_count(); ++i) {
    const auto* inner = message.field(i)->message_type();
    if (inner == nullptr) continue;
    const std::string rest = path_to(type, *inner);
    if (inner->full_name() == type || !rest.empty()) {
      return base::str(message.field(i)->name(), ".", rest);
    }
  }
  return {};
}

/// A parsed config.pbtxt. Protobuf counts lines from 0, and must not be thrown through.
class ConfigFile final : io::ErrorCollector {
 public:
  explicit ConfigFile(std::string_view text) {
    google::protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(this);
    parser.AllowUnknownField(true);
    parser.SetRecursionLimit(kDeepest);
    if (!parser.MergeFromString(normalised(text), &fields) || !error_.empty()) {
      fail(Status::invalid, error_);
    }
  }

  /// "line 3: ", for a field whose name occurs in one place.
  std::string at(const std::string& field) const {
    return base::str("line ", lines_.contains(field) ? lines_.at(field) + 1 : 1, ": ");
  }

  pb::ModelConfig fields;
  /// The paths of those that the schema lacks.
  std::vector<std::string> unknown;

 private:
  /// The same tokens on the same lines. The parser takes no BOM, no lone CR and no comma at the end
  /// of a list, and cannot skip an unknown `name [...]`, as Triton's files have, without a colon.
  std::string normalised(std::string_view file) {
    if (file.find('\0') != file.npos)
      fail(Status::invalid, "it is not UTF-8 text: save it as that");
    std::string text(file.substr(file.starts_with("\xef\xbb\xbf") ? 3 : 0));
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
    }
    io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
    io::Tokenizer tokens(&stream, this);
    tokens.set_comment_style(io::Tokenizer::SH_COMMENT_STYLE);
    std::string result;
    char last_bracket = '{';
    for (int line = 0; tokens.Next(); line = tokens.current().line) {
      const io::Tokenizer::Token& token = tokens.current();
      if (token.text.find_first_of("[]{}") == 0) last_bracket = token.text[0];
      // The parser would take it for the number of an unknown field.
      if (token.type == tokens.TYPE_INTEGER && result.ends_with(',') && last_bracket != '[') {
        RecordError(token.line, 0, "Expected identifier, got: " + token.text);
      }
      if (token.text == "]" && result.ends_with(',')) result.pop_back();
      if (token.text == "[" && tokens.previous().type == tokens.TYPE_IDENTIFIER) result += ':';
      if (token.type == tokens.TYPE_IDENTIFIER) lines_[token.text] = token.line;
      result.append(token.line - line, '\n').append(" ").append(token.text);
    }
    return result;
  }

  void RecordError(int line, int, absl::string_view message) override {
    if (message.starts_with("Interpreting non ascii"))
      message = "a curly quote, a no-break space or another character that is not ASCII";
    if (error_.empty()) error_ = base::str("line ", line + 1, ": ", message);
  }

  /// For an unknown field, `message` is: Message type "TYPE" has no field named "NAME".
  void RecordWarning(int line, int, absl::string_view message) override {
    std::istringstream words{std::string(message)};
    std::string type;
    std::string name;
    for (std::string* part : {&type, &name}) {
      std::getline(std::getline(words, *part, '"'), *part, '"');
    }
    if (!message.starts_with("Message type")) return RecordError(line, 0, message);
    const std::string path = path_to(type, *pb::ModelConfig::descriptor()) + name;
    if (std::ranges::count(unknown, path) == 0) unknown.push_back(path);
  }

  std::string error_;
  std::map<std::string, int> lines_;
};

void refuse_unsupported(const ConfigFile& file) {
  const auto refuse = [&](const std::string& field, const auto&... what) {
    fail(Status::unsupported, file.at(field), what..., " not supported");
  };
  for (const auto& [field, value] : {std::pair{"platform", file.fields.platform()},
                                     std::pair{"backend", file.fields.backend()}}) {
    if (value == "ensemble") refuse(field, "ensembles are");
    // Triton's OpenVINO back end reads ONNX files too.
    if (value.empty() || value.starts_with("onnxruntime") || value == "openvino") continue;
    refuse(field, "Plait runs ONNX files, so the ", field, " ", quote(value), " is");
  }
  for (const std::string& field : file.unknown) {
    if (field == "ensemble_scheduling") refuse(field, "ensembles are");
    if (field == "sequence_batching" || field == "batch_input" || field == "batch_output") {
      refuse(field, field, " is");
    }
    if (field.starts_with("version_policy.") && std::ranges::count(field, '.') == 1) {
      fail(Status::invalid, file.at("version_policy"), field, " must be latest, all or specific");
    }
  }
}

ConfigTensor read_tensor(std::string_view role, const auto& given) {
  ConfigTensor tensor{.name = given.name()};
  if (tensor.name.empty()) fail(Status::invalid, "an ", role, " must have a name");
  const auto read_shape = [&](const auto& sizes) {
    Shape shape(sizes.begin(), sizes.end());
    if (std::ranges::all_of(shape, [](std::int64_t size) { return size >= -1; })) return shape;
    fail(Status::invalid, role, " ", quote(tensor.name), " has a size below -1 in ", shape);
  };
  if (given.has_data_type()) tensor.data_type = pb::ModelConfig::DataType_Name(given.data_type());
  if (!given.dims().empty()) tensor.dims = read_shape(given.dims());
  if (given.has_reshape()) tensor.reshape = read_shape(given.reshape().shape());
  if (tensor.reshape && !tensor.dims) {
    fail(Status::invalid, role, " ", quote(tensor.name), " has a reshape, so it must have dims");
  }
  return tensor;
}

}  // namespace

ModelConfig parse_config(std::string_view text) {
  const ConfigFile file(text);
  refuse_unsupported(file);
  const auto reject = [&](const std::string& field, const auto& value, std::string_view wanted) {
    fail(Status::invalid, file.at(field), field, " is ", quote(base::str(value)), ", but must be ",
         wanted);
  };
  const pb::ModelConfig& given = file.fields;
  const auto& policy = given.version_policy();
  const auto& versions = policy.specific().versions();
  ModelConfig config{
      .name = given.name(),
      .file = given.default_model_filename(),
      .max_batch_size = given.max_batch_size(),
      .default_priority = given.dynamic_batching().default_priority_level(),
      .latest = policy.has_all() || policy.has_specific() ? 0 : policy.latest().num_versions(),
      .versions = {versions.begin(), versions.end()},
      .ignored = file.unknown};
  if (config.file.find('/') != std::string::npos || config.file == "..") {
    reject("default_model_filename", config.file, "a name in the version's folder");
  }
  if (config.max_batch_size < 0) reject("max_batch_size", config.max_batch_size, "at least 0");
  if (policy.latest().num_versions() == 0) reject("num_versions", 0, "at least 1");
  if (policy.has_specific() && versions.empty()) reject("specific", "{}", "one with versions");
  for (const auto& input : given.input()) config.inputs.push_back(read_tensor("input", input));
  for (const auto& output : given.output()) {
    config.outputs.emplace_back(read_tensor("output", output)).label_file = output.label_filename();
  }
  for (const auto& group : given.instance_group()) {
    if (group.count() > kMostInstances) {
      fail(Status::invalid, "an instance_group has the count ", group.count(),
           ", but may have at most ", kMostInstances);
    }
    config.instance_groups.push_back({static_cast<InstanceGroup::Kind>(group.kind()),
                                      static_cast<int>(group.count()),
                                      {group.gpus().begin(), group.gpus().end()}});
  }
  return config;
}

}  // namespace plait::server
