#include "runtime/generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/fault.h"
#include "base/float_mode.h"

namespace plait::generate {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kMostLikeliest = 100;

template <class Value>
void expect(bool holds, std::string_view option, Value value, std::string_view range) {
  if (!holds)
    base::fail(base::Code::invalid_argument, option, " is ", value, ", but must be ", range);
}

void check(const GenerateOptions& o, std::int64_t vocabulary) {
  expect(o.temperature >= 0 && o.temperature < kInfinity, "temperature", o.temperature,
         "0 or more");
  expect(o.top_k >= 0, "top_k", o.top_k, "0 or more");
  expect(o.top_p >= 0 && o.top_p <= 1, "top_p", o.top_p, "from 0 to 1");
  expect(o.min_p >= 0 && o.min_p <= 1, "min_p", o.min_p, "from 0 to 1");
  expect(o.repetition_penalty > 0 && o.repetition_penalty < kInfinity, "repetition_penalty",
         o.repetition_penalty, "above 0");
  expect(std::abs(o.presence_penalty) <= 2, "presence_penalty", o.presence_penalty, "from -2 to 2");
  expect(std::abs(o.frequency_penalty) <= 2, "frequency_penalty", o.frequency_penalty,
         "from -2 to 2");
  const int count = o.log_probabilities.value_or(0);
  expect(count >= 0 && count <= kMostLikeliest, "log_probabilities", count,
         base::str("from 0 to ", kMostLikeliest));
  for (const auto& [token, bias] : o.logit_bias) {
    check_token("logit_bias", token, vocabulary);
    expect(bias < kInfinity, base::str("the logit_bias of token ", token), bias,
           "finite, or minus infinity");
  }
}

std::uint64_t fresh_seed() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

/// The first of the largest logits. `source` is to blame if none can be chosen.
std::int64_t likeliest_of(std::span<const float> logits, std::string_view source) {
  std::size_t best = 0;
  float largest = -kInfinity;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] <= largest) [[likely]]
      continue;
    if (std::isnan(logits[i]))
      base::fail(base::Code::invalid_argument, "the logit of token ", i, " is NaN ", source);
    best = i;
    largest = logits[i];
  }
  if (largest == -kInfinity)
    base::fail(base::Code::invalid_argument, "every token is masked ", source);
  return static_cast<std::int64_t>(best);
}

/// Also where the largest is infinite.
float gap(float logit, float largest) { return logit == largest ? 0 : logit - largest; }

std::vector<float> log_softmax(std::span<const float> logits) {
  const float largest = logits[likeliest_of(logits, "in the model's output")];
  double total = 0;
  for (const float logit : logits) total += std::exp(gap(logit, largest));
  const auto offset = static_cast<float>(std::log(total));
  std::vector<float> result(logits.size());
  std::ranges::transform(logits, result.begin(),
                         [&](float logit) { return gap(logit, largest) - offset; });
  return result;
}

/// The positions of the `count` largest values, largest first, and equal ones in order.
std::vector<std::int32_t> largest_of(std::span<const float> values, std::int64_t count) {
  std::vector<std::int32_t> ids(values.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto end = ids.begin() + std::min(count, std::ssize(ids));
  std::partial_sort(ids.begin(), end, ids.end(), [&](std::int32_t a, std::int32_t b) {
    return values[a] != values[b] ? values[a] > values[b] : a < b;
  });
  ids.erase(end, ids.end());
  return ids;
}

}  // namespace

void check_token(std::string_view role, std::int64_t token, std::int64_t vocabulary) {
  if (token >= 0 && token < vocabulary) return;
  base::fail(base::Code::invalid_argument, role, " has the token ", token,
             ", but the model's are from 0 to ", vocabulary - 1);
}

Sampler::Sampler(const GenerateOptions& options, std::vector<LogitsProcessor> processors,
                 std::int64_t vocabulary)
    : options_(options),
      processors_(std::move(processors)),
      random_(options.seed ? *options.seed : fresh_seed()) {
  options_.on_ready = nullptr;
  check(options_, vocabulary);
}

Token Sampler::choose(std::span<const std::int64_t> tokens, std::span<float> logits) {
  const std::vector<float> own =
      options_.log_probabilities ? log_softmax(logits) : std::vector<float>();
  const bool adjusts = has_processors() || !options_.logit_bias.empty();
  if (adjusts) likeliest_of(logits, "in the model's output");
  adjust(tokens, logits);
  Token token{likeliest_of(
      logits, adjusts ? "after the request's bias and processors" : "in the model's output")};
  if (options_.temperature > 0) token.id = draw(logits, logits[token.id]);
  if (options_.presence_penalty != 0 || options_.frequency_penalty != 0) ++counts_[token.id];
  if (own.empty()) return token;
  token.log_probability = own[token.id];
  for (const std::int32_t id : largest_of(own, *options_.log_probabilities))
    token.likeliest.emplace_back(id, own[id]);
  return token;
}

void Sampler::adjust(std::span<const std::int64_t> tokens, std::span<float> logits) {
  for (const auto& [token, bias] : options_.logit_bias) logits[token] += bias;
  if (const float penalty = options_.repetition_penalty; penalty != 1) {
    std::vector<bool> seen(logits.size());
    for (const std::int64_t token : tokens) {
      if (!seen[token])
        logits[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
      seen[token] = true;
    }
  }
  for (const auto& [token, count] : counts_)
    logits[token] -=
        options_.presence_penalty + options_.frequency_penalty * static_cast<float>(count);
  for (std::size_t i = 0; i < processors_.size(); ++i) {
    const std::string& name = options_.logits_processors[i].first;
    try {
      const base::DefaultFloatMode mode;
      processors_[i](tokens, logits);
    } catch (const std::exception& error) {
      const auto* own = dynamic_cast<const Error*>(&error);
      throw Error(own != nullptr ? own->code() : ErrorCode::invalid_argument,
                  base::str("processor '", name, "': ", error.what()));
    } catch (...) {
      base::fail(base::Code::invalid_argument, "processor '", name,
                 "' threw something that is no std::exception");
    }
  }
}

std::int64_t Sampler::draw(std::span<const float> logits, float largest) {
  std::vector<Candidate> candidates;
  const auto admit = [&](std::int32_t id) {
    const float weight = std::exp(gap(logits[id], largest) / options_.temperature);
    if (weight > 0) candidates.push_back({weight, id});
  };
  const auto total = [&] {
    return std::accumulate(candidates.begin(), candidates.end(), 0.0,
                           [](double sum, const Candidate& c) { return sum + c.weight; });
  };
  /// The first candidate with which the weights reach `sum`.
  const auto reaching = [&](double sum) {
    return std::find_if(candidates.begin(), candidates.end() - 1,
                        [&](const Candidate& c) { return (sum -= c.weight) <= 0; });
  };
  if (options_.top_k > 0) {
    std::ranges::for_each(largest_of(logits, options_.top_k), admit);
  } else {
    candidates.reserve(logits.size());
    for (std::int32_t id = 0; id < std::ssize(logits); ++id) admit(id);
  }
  if (options_.top_p < 1) {
    const double all = total();
    // Even all of those below this add up to less than what is left out, so they need no sorting.
    const double least = all * (1 - options_.top_p) / static_cast<double>(candidates.size());
    std::erase_if(candidates, [&](const Candidate& c) { return c.weight < least && c.weight < 1; });
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::weight);
    candidates.erase(reaching(all * options_.top_p) + 1, candidates.end());
  }
  std::erase_if(candidates, [&](const Candidate& c) { return c.weight < options_.min_p; });
  // The standard's distributions differ between libraries, and a seed must not.
  const double uniform = static_cast<double>(random_() >> 11) * 0x1p-53;
  return reaching(uniform * total())->id;
}

}  // namespace plait::generate
