#include "runtime/generate/prefill_probe.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "plait/error.h"
#include "runtime/generate/decoder_graph.h"

namespace plait::generate {
namespace {

/// Asks whether a decoder takes several tokens in one step, in ways that rounding cannot answer.
/// Dynamic quantisation gives a step's tokens one scale, which moves the logits as much as a
/// missing mask does.
class PrefillProbe {
 public:
  explicit PrefillProbe(const Model& model)
      : model_(model), parts_(cache_parts(model)), vocabulary_(model.outputs()[0].shape[2].size) {}

  std::string fault() const {
    std::vector<Tensor> empty;
    empty.reserve(parts_.size());
    for (const CachePart& part : parts_)
      empty.emplace_back(static_cast<DataType>(part.dtype), part.shape(0));
    const State first = step(empty, {0});
    const std::vector<std::int64_t> ids{vocabulary_ / 5, vocabulary_ / 3, vocabulary_ / 2};
    State in_turn = first;
    for (const std::int64_t id : ids) in_turn = step(in_turn.cache, {id});
    try {
      // Equal logits settle it at little cost, unless the model rounds its activations.
      return agree(step(first.cache, ids).logits, in_turn.logits) ? "" : examine(empty);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory) throw;
      return base::str("it fails: ", error.what());
    }
  }

 private:
  static bool agree(const Tensor& logits, const Tensor& expected) {
    constexpr float kRounding = 5e-3F;
    const auto [least, most] = std::ranges::minmax(expected.values<float>());
    const float tolerance = kRounding * (most - least);
    return std::ranges::equal(logits.values<float>(), expected.values<float>(),
                              [&](float a, float b) { return std::abs(a - b) <= tolerance; });
  }

  std::string examine(const std::vector<Tensor>& empty) const {
    const State past = step(empty, tokens(0, kEarlier));
    const State all = step(past.cache, tokens(kEarlier, kLength));
    if (!is_causal(past, all)) return "a token sees later ones";
    if (!is_in_place(all)) return "a token is at the wrong position";
    if (!sees_the_past(all)) return "they do not see all of the past";
    return "";
  }

  static constexpr std::int64_t kEarlier = 8;
  static constexpr std::int64_t kLength = 40;
  /// The first layer's keys and values, which come before any attention.
  static constexpr std::size_t kFirstParts = 2;

  struct State {
    Tensor logits;
    std::vector<Tensor> cache;
  };

  std::vector<std::int64_t> tokens(std::int64_t begin, std::int64_t end) const {
    std::vector<std::int64_t> ids;
    for (std::int64_t i = begin; i < end; ++i) ids.push_back(i * 7919 % vocabulary_);
    return ids;
  }

  State step(const std::vector<Tensor>& cache, const std::vector<std::int64_t>& ids) const {
    std::vector<std::int32_t> slots(cache[0].shape()[1]);
    std::iota(slots.begin(), slots.end(), 0);
    Tensors inputs{{"input_ids", Tensor::copy(ids, {1, std::ssize(ids)})},
                   {kSlots, Tensor::copy(slots, {std::ssize(slots)})}};
    for (std::size_t i = 0; i < parts_.size(); ++i) inputs.set(parts_[i].past, cache[i]);
    const Tensors outputs = model_.infer(inputs);
    State state{outputs[0], {}};
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      Tensor& longer = state.cache.emplace_back(
          cache[i].type(), parts_[i].shape(std::ssize(slots) + std::ssize(ids)));
      auto* to = static_cast<std::byte*>(longer.data());
      for (const Tensor& rows : {cache[i], outputs[parts_[i].present]})
        to = std::copy_n(static_cast<const std::byte*>(rows.data()), rows.byte_size(), to);
    }
    return state;
  }

  /// With another last token, a later layer has the same bits for the tokens before it. They may
  /// also change because the last one sets a scale, but few of them do.
  bool is_causal(const State& past, const State& all) const {
    constexpr std::int64_t kTries = 8;
    std::vector<std::int64_t> ids = tokens(kEarlier, kLength);
    std::vector<State> tried{all};
    for (std::int64_t attempt = 0; attempt < kTries; ++attempt) {
      ids.back() = ids[attempt];
      const State next = step(past.cache, ids);
      for (const State& other : tried) {
        for (std::size_t i = kFirstParts; i < parts_.size(); ++i) {
          const std::size_t bytes = (kLength - 1) * parts_[i].token_bytes();
          if (std::memcmp(next.cache[i].data(), other.cache[i].data(), bytes) == 0) return true;
        }
      }
      tried.push_back(next);
    }
    return false;
  }

  /// The first layer has for the last token what it has when that comes alone. Rounding to 8 bits
  /// moves it by a few hundredths of the way to another token, and a wrong position by half.
  bool is_in_place(const State& all) const {
    constexpr double kRounding = 0.15;
    std::vector<Tensor> before;
    before.reserve(parts_.size());
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      before.push_back(Tensor::wrap(all.cache[i].type(),
                                    {1, kLength - 1, parts_[i].heads, parts_[i].head_size},
                                    all.cache[i].data(), (kLength - 1) * parts_[i].token_bytes()));
    }
    const State alone = step(before, tokens(kLength - 1, kLength));
    for (std::size_t i = 0; i < kFirstParts; ++i) {
      const std::int64_t width = parts_[i].heads * parts_[i].head_size;
      double moved = 0;
      double apart = 0;
      for (std::int64_t at = (kLength - 1) * width; at < kLength * width; ++at) {
        const double expected = ir::load_real(parts_[i].dtype, alone.cache[i].data(), at);
        const auto from = [&](std::int64_t index) {
          return ir::load_real(parts_[i].dtype, all.cache[i].data(), index) - expected;
        };
        moved = std::hypot(moved, from(at));
        apart = std::hypot(apart, from(at - width));
      }
      if (std::isnan(moved) || moved > kRounding * apart) return false;
    }
    return true;
  }

  /// A mask that ignores the length of the past hides the end of it.
  bool sees_the_past(const State& all) const {
    const std::vector<std::int64_t> ids = tokens(kLength, kLength + 2);
    const State seen = step(all.cache, ids);
    std::vector<Tensor> erased;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      Tensor& part = erased.emplace_back(all.cache[i].type(), all.cache[i].shape());
      std::memcpy(part.data(), all.cache[i].data(), kEarlier * parts_[i].token_bytes());
    }
    const State other = step(erased, ids);
    return !std::ranges::equal(seen.logits.values<float>(), other.logits.values<float>());
  }

  const Model& model_;
  std::vector<CachePart> parts_;
  std::int64_t vocabulary_;
};

}  // namespace

std::string probe_prefill(const Model& decoder) { return PrefillProbe(decoder).fault(); }

}  // namespace plait::generate
