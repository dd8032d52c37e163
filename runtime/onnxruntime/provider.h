#pragma once

#include <onnxruntime_cxx_api.h>

#include <map>
#include <memory>
#include <span>
#include <string>

#include "plait/core.h"
#include "runtime/onnxruntime/partition.h"

namespace plait::onnxruntime {

inline constexpr const char* kName = "PlaitExecutionProvider";

/// Plait in one session. It compiles while it claims nodes, since ONNX Runtime cannot take them
/// back afterwards.
class Provider : public OrtEp {
 public:
  /// Throws if an option is wrong.
  Provider(const OrtSessionOptions* session, const OrtLogger* logger);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void hand_over(std::span<const OrtNode* const> fused, OrtNodeComputeInfo** partitions);
  void warn_once(const std::string& cause);

  Ort::Logger logger_;
  Core core_;
  CompileOptions options_{.device = "cpu"};
  /// Those of the last graph, by the name of each of their outputs, until they are handed over.
  std::map<std::string, std::shared_ptr<Partition>> claimed_;
  std::vector<std::shared_ptr<Partition>> partitions_;
  bool has_warned_ = false;
};

}  // namespace plait::onnxruntime
