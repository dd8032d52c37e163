#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "plait/generate.h"

namespace plait::generate {

/// Chooses one request's tokens, by the steps of `GenerateOptions`.
class Sampler {
 public:
  /// Throws if an option is out of range. `processors` stand for those that `options` name.
  Sampler(const GenerateOptions& options, std::vector<LogitsProcessor> processors,
          std::int64_t vocabulary);

  bool has_processors() const { return !processors_.empty(); }

  /// The token after `tokens`. It changes `logits`, and throws if no token is possible.
  Token choose(std::span<const std::int64_t> tokens, std::span<float> logits);

 private:
  struct Candidate {
    float weight = 0;
    std::int32_t id = 0;
  };

  void adjust(std::span<const std::int64_t> tokens, std::span<float> logits);
  std::int64_t draw(std::span<const float> logits, float largest);

  GenerateOptions options_;
  std::vector<LogitsProcessor> processors_;
  std::mt19937_64 random_;
  /// How often each token has been chosen, if a penalty needs that.
  std::map<std::int64_t, int> counts_;
};

/// Throws unless the token is in the vocabulary. `role` says where it was found.
void check_token(std::string_view role, std::int64_t token, std::int64_t vocabulary);

}  // namespace plait::generate
