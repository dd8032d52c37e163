#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/builder.h"
#include "graph/ir/call.h"
#include "graph/ir/graph.h"
#include "graph/ir/strings.h"

namespace plait::onnx {

class CustomOperators;
class KeptModel;

/// By the name of a dynamic dimension: the least and the most that it may be.
using Bounds = std::map<std::string, std::pair<std::int64_t, std::int64_t>>;

/// What a file says of an input or an output.
struct Declared {
  std::string name;
  ir::Form form = ir::Form::tensor;
  std::optional<ir::DType> dtype;
  /// A size, or -1 and a name.
  std::vector<std::pair<std::int64_t, std::string>> shape;
  /// For maps.
  std::optional<ir::DType> key_dtype;
};

/// How a request's inputs differ from those that a model is first compiled for.
struct Departure {
  using OtherSizes = std::map<std::pair<std::string, std::size_t>, int>;

  bool empty() const { return fed.empty() && other_sizes.empty(); }

  /// The inputs with a default that it gives.
  std::set<std::string, std::less<>> fed;
  /// By input and axis, those whose size is not that of the first axis of their name: which other
  /// size it is, from 1.
  OtherSizes other_sizes;
};

struct ImportOptions {
  Bounds bounds;
  /// The values to compute. Empty: the model's outputs.
  std::vector<std::string> outputs;
  /// If set, it computes each of the model's inputs, from inputs of its own that it adds.
  std::function<ir::ValueId(ir::Builder&, const Declared&)> supply_input;
  /// May be null.
  std::shared_ptr<const CustomOperators> custom;
  Departure departure;
  /// Gives a graph with zeros for its weights, which is quick, and good for its requirements alone.
  bool shapes_only = false;
};

/// The options do not fit the model.
class BadOption : public std::invalid_argument {
 public:
  using invalid_argument::invalid_argument;
};

struct Import {
  ir::Graph graph;
  /// The texts of its constants.
  ir::Strings strings;
  std::map<std::string, std::string> metadata;
  /// The inputs that have an initializer.
  std::vector<Declared> defaults;

  /// Set where the model's graph depends on elements that only a request has, such as axes. `graph`
  /// then has those as its one output, and this imports the model for some values of them, with the
  /// same inputs and their symbols. Any thread may call it.
  std::function<Import(const ir::Value& key_value)> resume;
  /// With `resume`: what needs the elements, and the outputs that the model will have.
  std::string needed_key;
  std::vector<Declared> outputs;
};

/// Imports a model again, with those two of its `ImportOptions` changed.
using Reimport = std::function<Import(const Departure&, bool shapes_only)>;

/// Reads an ONNX file, and its external data, into the IR. `evaluator` computes the constants that
/// shapes depend on. Throws an `base::Fault` that names the file.
///
/// Neither the graph nor `resume` depends on what becomes of the files afterwards. If they change
/// meanwhile, it starts again.
Import import_model(const std::filesystem::path& path, ir::Evaluator evaluator,
                    const ImportOptions& options = {});

/// The same for a model in memory, which can have no external data and is not used afterwards.
Import import_bytes(std::string_view bytes, ir::Evaluator evaluator,
                    const ImportOptions& options = {});

/// The same for a model that has been loaded before. Throws if its files have changed since.
Import import_again(const KeptModel& model, ir::Evaluator evaluator, const ImportOptions& options);

/// A value that a node of the model's own graph computes.
struct NodeOutput {
  std::string name;
  std::string node;
  std::string op_type;
  /// The position in the list of the first output of the last node that uses it; past the end for
  /// an output of the model.
  std::size_t last_use = 0;
};

/// Those that the model's outputs depend on, in running order.
std::vector<NodeOutput> node_outputs(const std::filesystem::path& path);

/// The operators that can be imported, in order of name.
std::vector<std::string_view> supported_operators();

}  // namespace plait::onnx
