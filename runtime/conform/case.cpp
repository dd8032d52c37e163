#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

Case with_type(Case c, std::string_view type) {
  for (std::size_t at = 0; (at = c.text.find("$T", at)) != std::string::npos;) {
    c.text.replace(at, 2, type);
  }
  c.name.append("/").append(type);
  c.types = type;
  return c;
}

}  // namespace

Cases all_cases() {
  Cases cases;
  for (const auto family : {elementwise_cases, movement_cases, recurrent_cases, reduction_cases,
                            irregular_cases, matmul_cases, quantized_cases, window_cases,
                            normalization_cases, attention_cases, sampling_cases, graph_cases}) {
    for (const Case& c : family()) {
      for (std::size_t start = 0; start < c.types.size();) {
        const std::string_view type = c.types.substr(start, c.types.find(' ', start) - start);
        if (type != c.idle_type) cases.push_back(with_type(c, type));
        start += type.size() + 1;
      }
    }
  }
  return cases;
}

}  // namespace plait::conform
