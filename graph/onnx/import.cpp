#include "graph/onnx/import.h"

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "base/fault.h"
#include "graph/onnx/files/foreign.h"
#include "graph/onnx/files/kept_model.h"
#include "graph/onnx/files/model_files.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/proto/messages.h"
#include "graph/onnx/tensors.h"
#include "graph/onnx/translate.h"
#include "graph/onnx/values.h"

namespace plait::onnx {
namespace {

ModelMessage parse_or_explain(std::string_view bytes) {
  if (bytes.empty()) base::fail(base::Code::invalid_model, "the file is empty");
  try {
    return parse_model(bytes);
  } catch (const base::Fault&) {
    if (const auto found = describe_foreign(bytes)) base::fail(base::Code::invalid_model, *found);
    throw;
  }
}

[[noreturn]] void fail_to_load(std::string_view what) {
  try {
    throw;
  } catch (const BadOption& error) {
    base::fail(base::Code::invalid_argument, error.what());
  } catch (const std::exception&) {
    const base::Fault fault = base::current_fault();
    // Apart from the options, the only argument is the model.
    const bool argument = fault.code() == base::Code::invalid_argument;
    base::fail(argument ? base::Code::invalid_model : fault.code(), "cannot load ", what, ": ",
               fault.what());
  }
}

void choose_outputs(GraphMessage& graph, const std::vector<std::string>& names) {
  std::unordered_set<std::string_view> known(graph.outputs.begin(), graph.outputs.end());
  for (const NodeMessage& node : graph.nodes)
    known.insert(node.outputs.begin(), node.outputs.end());
  std::vector<TypeMessage> types;
  for (const std::string& name : names) {
    if (name.empty() || !known.contains(name)) {
      throw BadOption(
          base::str("no node of the model computes '", name, "'; its outputs are ", graph.outputs));
    }
    const auto index = std::ranges::find(graph.outputs, name) - graph.outputs.begin();
    types.push_back(index < std::ssize(graph.outputs) ? graph.output_types[index] : TypeMessage());
  }
  graph.outputs.assign(names.begin(), names.end());
  graph.output_types = std::move(types);
}

/// A model that has been parsed, and all that importing it again takes.
class Source : public std::enable_shared_from_this<Source> {
 public:
  /// `owner` keeps the bytes. It may be null, if there will be no `Import::resume`.
  Source(std::string_view bytes, std::shared_ptr<const void> owner, ir::Evaluator evaluator,
         ImportOptions options)
      : owner_(std::move(owner)),
        evaluator_(evaluator),
        options_(std::move(options)),
        model_(parse_or_explain(bytes)) {
    if (!options_.outputs.empty()) choose_outputs(model_.graph, options_.outputs);
  }

  /// `files` is null for a model in memory. Variants come later, when the files may be another
  /// model's, so their tensors are read now, and all of them share that one copy.
  Import import_first(ModelFiles* files) {
    Import result = import({}, files);
    if (result.resume && owner_ && !options_.shapes_only)
      TensorLoader(files, tensors_).load_all(model_);
    return result;
  }

 private:
  Import import(const std::vector<ir::Value>& key_values, ModelFiles* files) {
    TensorLoader tensors(files, tensors_, options_.shapes_only);
    Import result = translate(model_, options_, key_values, tensors, evaluator_);
    result.strings = tensors.take_strings();
    for (const auto& [key, value] : model_.metadata) result.metadata.emplace(key, value);
    result.defaults = inputs_with_defaults(model_);
    if (result.needed_key.empty()) return result;
    std::unordered_set<std::string_view> listed;
    for (const std::string_view name : model_.graph.outputs) {
      if (listed.insert(name).second) result.outputs.push_back(declared_output(model_.graph, name));
    }
    result.resume = [self = shared_from_this(), key_values](const ir::Value& key_value) {
      std::vector<ir::Value> all = key_values;
      all.push_back(key_value);
      return self->import(all, nullptr);
    };
    return result;
  }

  std::shared_ptr<const void> owner_;
  ir::Evaluator evaluator_;
  ImportOptions options_;
  ModelMessage model_;
  LoadedTensors tensors_;
};

std::string quoted(const std::filesystem::path& path) { return base::str("'", path.string(), "'"); }

}  // namespace

Import import_model(const std::filesystem::path& path, ir::Evaluator evaluator,
                    const ImportOptions& options) {
  std::filesystem::path origin = path;
  try {
    Import result;
    read_unchanged(path, [&](ModelFiles& files) {
      result = {};
      origin = files.origin();
      result = std::make_shared<Source>(files.image()->bytes(), files.image(), evaluator, options)
                   ->import_first(&files);
    });
    return result;
  } catch (const std::exception&) {
    fail_to_load(onnx::quoted(origin));
  }
}

Import import_bytes(std::string_view bytes, ir::Evaluator evaluator, const ImportOptions& options) {
  try {
    if (Import whole =
            std::make_shared<Source>(bytes, nullptr, evaluator, options)->import_first(nullptr);
        !whole.resume) {
      return whole;
    }
    const auto copy = std::make_shared<const std::string>(bytes);
    return std::make_shared<Source>(*copy, copy, evaluator, options)->import_first(nullptr);
  } catch (const std::exception&) {
    fail_to_load("the model");
  }
}

Import import_again(const KeptModel& model, ir::Evaluator evaluator, const ImportOptions& options) {
  Import result;
  model.read([&](std::string_view bytes, std::shared_ptr<const void> owner, ModelFiles* files) {
    result =
        std::make_shared<Source>(bytes, std::move(owner), evaluator, options)->import_first(files);
  });
  return result;
}

std::vector<NodeOutput> node_outputs(const std::filesystem::path& path) {
  try {
    const ModelFiles files(path);
    const ModelMessage model = parse_or_explain(files.image()->bytes());
    const NodeOrder plan = schedule(model.graph, 0);
    std::vector<NodeOutput> outputs;
    std::unordered_map<std::string_view, std::size_t> positions;
    const auto use = [&](const Names& names) {
      for (const std::string_view name : names) {
        if (positions.contains(name)) outputs[positions.at(name)].last_use = outputs.size();
      }
    };
    for (const NodeMessage* node : plan.nodes) {
      use(reads_of(*node, 0));
      for (const std::string_view name : node->outputs) {
        if (!plan.used.contains(name)) continue;
        positions[name] = outputs.size();
        outputs.push_back({std::string(name), std::string(node->name), qualified_type(*node)});
      }
    }
    use(model.graph.outputs);
    return outputs;
  } catch (const std::exception&) {
    fail_to_load(onnx::quoted(path));
  }
}

}  // namespace plait::onnx
