// TfIdfVectorizer. The pool becomes a trie, which every position of the input walks at once.
#include <algorithm>
#include <array>
#include <limits>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/lookup.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using Table = Lookup::Table;

/// Each length of n-gram at each skip adds to the graph.
constexpr std::int64_t kMostWalks = 1024;

/// Words and states count from 1, so that 0 is an unknown word, or a walk that has left the trie.
struct Trie {
  static constexpr std::int64_t kRoot = 1;

  Table words;
  /// By state * radix + word.
  Table transitions;
  std::int64_t radix = 0;
  /// The output column of each n-gram of the pool.
  Shape indexes;
  /// For each state, the output column of the n-gram that ends there, or `width` if none does.
  Shape columns;
  std::int64_t width = 0;
};

/// Strings count as the integers that stand for them.
Integers pool_of(Operation& op) {
  if (op.input(0).dtype() != DType::string) return op.integers("pool_int64s");
  return keys_of(op.strings(op.texts("pool_strings")));
}

Trie trie_of(Operation& op) {
  const Integers pool = pool_of(op);
  const Integers indexes = op.integers("ngram_indexes");
  Integers starts = op.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) reject("'ngram_counts' is out of order");
  if (indexes.empty() || std::ranges::min(indexes) < 0 ||
      std::ranges::max(indexes) > std::numeric_limits<std::int32_t>::max()) {
    reject("'ngram_indexes' is empty or out of range");
  }
  Trie trie{.radix = std::ssize(pool) + 1,
            .indexes = {indexes.begin(), indexes.end()},
            .width = std::ranges::max(indexes) + 1};
  trie.columns.assign(Trie::kRoot + 1, trie.width);
  auto index = indexes.begin();
  for (std::int64_t n = 1; n < std::ssize(starts); ++n) {
    for (std::int64_t at = starts[n - 1]; at < starts[n]; at += n) {
      if (at + n > starts[n] || index == indexes.end()) {
        reject("its pool does not agree with 'ngram_counts' and 'ngram_indexes'");
      }
      std::int64_t state = Trie::kRoot;
      for (std::int64_t i = at; i < at + n; ++i) {
        const auto word = trie.words.try_emplace(pool[i], trie.words.size() + 1).first->second;
        const auto [next, added] =
            trie.transitions.try_emplace(state * trie.radix + word, trie.columns.size());
        if (added) trie.columns.emplace_back(trie.width);
        state = next->second;
      }
      trie.columns[state] = *index++;
    }
  }
  return trie;
}

/// For x: [rows, tokens], how often each n-gram occurs in each row.
Expr count_ngrams(Operation& op, Expr x, const Trie& trie) {
  ir::Builder& builder = op.builder();
  const std::int64_t shortest = op.integer("min_gram_length");
  const std::int64_t longest = op.integer("max_gram_length");
  const std::int64_t skips = op.integer("max_skip_count");
  if (shortest < 1 || longest < shortest || skips < 0) reject("its lengths or skips are invalid");
  if (skips >= kMostWalks / longest) {
    refuse("max_gram_length * (max_skip_count + 1) over ", kMostWalks);
  }
  const Expr words = Lookup(builder, trie.words)(x);
  const Lookup follow(builder, trie.transitions);
  const Expr first = follow(words + size_value(builder, Trie::kRoot * trie.radix));
  std::vector<Expr> states;
  if (shortest == 1) states.push_back(first);
  for (std::int64_t distance = 1; distance <= skips + 1; ++distance) {
    Expr state = first;
    for (std::int64_t n = 2; n <= longest; ++n) {
      const Dim count = ir::max(x.size(1) - (n - 1) * distance, 0);
      state = follow(times_size(slice_axis(state, 1, 0, count), trie.radix) +
                     slice_axis(words, 1, (n - 1) * distance, count));
      if (n >= shortest) states.push_back(state);
    }
  }
  const Expr columns(builder, builder.dims(trie.columns, {std::ssize(trie.columns)}));
  const Expr cells = gather(columns, concat(states, 1), 0) +
                     times_size(iota(builder, x.size(0), 1), trie.width + 1);
  const Expr one = size_value(builder, 1, DType::f32);
  const Shape shape{x.size(0), trie.width + 1};
  const Expr counts = scatter_rows(broadcast(one.scalar(0), {ir::product(shape)}), cells,
                                   broadcast(one, cells.shape()), "add");
  return slice_axis(reshape(counts, shape), 1, 0, trie.width);
}

Expr tf_idf(Operation& op) {
  const Trie trie = trie_of(op);
  const Expr x = op.input(0);
  if (x.rank() < 1 || x.rank() > 2 || ir::is_float(x.dtype())) {
    reject("its input must be integers or strings with 1 or 2 axes");
  }
  const Shape rows = x.shape(0, x.rank() - 1);
  Expr y = count_ngrams(op, reshape(cast(x, DType::i64), {ir::product(rows), x.size(-1)}), trie);
  const std::string_view mode = op.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = min(y, y.scalar(1));
  op.ignore("weights");
  if (mode != "TF" && op.has("weights")) {
    const Expr columns(op.builder(), op.builder().dims(trie.indexes, {std::ssize(trie.indexes)}));
    y = y * scatter_rows(broadcast(y.scalar(0), {trie.width}), columns,
                         real_list(op.builder(), op.reals("weights")), "replace");
  }
  return reshape(y, joined(rows, {trie.width}));
}

constexpr auto kOperators = std::to_array<Operator>({{"TfIdfVectorizer", tf_idf}});

}  // namespace

Family ngram_operators() { return kOperators; }

}  // namespace plait::onnx
