#include "tests/runtime/generate/tiny_decoder.h"

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>

#include "tests/support/onnx_writer.h"

namespace plait::test {
namespace {

using namespace onnx::test;

constexpr int kI32 = 6;
constexpr int kI64 = 7;
constexpr int kBool = 9;
constexpr std::int64_t kPositions = 512;

// A token's embedding and its position's add up to its queries (16), keys (8) and values (8).
enum Table : std::uint8_t { words, places, head };

float weight(Table table, std::int64_t row, std::int64_t column) {
  return static_cast<float>(
      std::sin(static_cast<double>((row * 37 + column * 11 + table) * (row + column + 5))));
}

std::string floats(const std::vector<float>& values) { return field(9, raw(values)); }

std::string matrix(const std::string& name, Table table, std::int64_t rows, std::int64_t columns) {
  std::vector<float> values;
  for (std::int64_t i = 0; i < rows * columns; ++i)
    values.push_back(weight(table, i / columns, i % columns));
  return initializer(name, {rows, columns}, floats(values));
}

std::string identity(const std::string& name, std::int64_t size) {
  std::vector<float> values(size * size);
  for (std::int64_t i = 0; i < size; ++i) values[i * size + i] = 1;
  return initializer(name, {size, size}, floats(values));
}

std::string integers(const std::string& name, const std::vector<std::int64_t>& values,
                     bool scalar = false) {
  const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * 8);
  return initializer(name, scalar ? Ids() : Ids{std::ssize(values)}, field(9, bytes), kI64);
}

std::string swapped(const std::string& from, const std::string& to) {
  return node("Transpose", {from}, {to}, integers_attribute("perm", {0, 2, 1, 3}));
}

/// As Transformers writes it. The results' names end in `tag`.
std::string plain_attention(bool causal, const std::string& tag) {
  std::string text = node("Reshape", {"q", "split"}, {"q4"}) + swapped("q4", "queries");
  for (const std::string part : {"key", "value"}) {
    text += node("Reshape", {part, "split"}, {part + "4"}) + swapped(part + "4", part + "T") +
            node("Concat", {"past_key_values.0." + part, part + "T"}, {"present.0." + part + tag},
                 integer_attribute("axis", 2)) +
            node("Unsqueeze", {"present.0." + part + tag, "two"}, {part + "5"}) +
            node("Expand", {part + "5", "twice"}, {part + "E"}) +
            node("Reshape", {part + "E", "heads"}, {part + "s"});
  }
  text += node("Transpose", {"keys"}, {"keysT"}, integers_attribute("perm", {0, 1, 3, 2})) +
          node("MatMul", {"queries", "keysT"}, {"products"}) +
          node("Mul", {"products", "half"}, {"scores"});
  if (causal) {
    text += node("CumSum", {"attention_mask", "axis"}, {"counts"}) +
            node("Unsqueeze", {"position_ids", "two"}, {"own"}) +
            node("Add", {"own", "one"}, {"last"}) + node("Greater", {"counts", "last"}, {"later"}) +
            node("Where", {"later", "hidden", "zero"}, {"bias"}) +
            node("Add", {"scores", "bias"}, {"masked"});
  }
  return text + node("Softmax", {causal ? "masked" : "scores"}, {"weights"}) +
         node("MatMul", {"weights", "values"}, {"mixed"}) + swapped("mixed", "mixedT") +
         node("Reshape", {"mixedT", "joined"}, {causal ? "y" + tag : "rows"}) +
         // With one layer, the lack of a mask would not show in the last row.
         (causal ? "" : node("ReduceSum", {"rows", "one"}, {"y" + tag}));
}

/// Adds to y, as z.
std::string cross_attention() {
  std::string text = input("encoder_attention_mask", {"b", "n"}, kI64) +
                     input("encoder_hidden_states", {"b", "n", "32"});
  for (const std::string part : {"key", "value"})
    text += input("past_key_values.0.encoder." + part, {"b", "4", "n", "4"});
  return text +
         node("Transpose", {"past_key_values.0.encoder.key"}, {"others"},
              integers_attribute("perm", {0, 1, 3, 2})) +
         node("MatMul", {"queries", "others"}, {"products2"}) +
         node("Mul", {"products2", "half"}, {"scores2"}) +
         node("Softmax", {"scores2"}, {"weights2"}) +
         node("MatMul", {"weights2", "past_key_values.0.encoder.value"}, {"mixed2"}) +
         swapped("mixed2", "mixed2T") + node("Reshape", {"mixed2T", "joined"}, {"y2"}) +
         node("Add", {"y", "y2"}, {"z"});
}

/// The encoder, and of the decoder for a first step, what gives cross-attention's keys and values.
void write_encoder(const std::filesystem::path& folder) {
  std::ofstream(folder / "encoder_model.onnx", std::ios::binary) << model(
      input("input_ids", {"b", "n"}, kI64) + input("attention_mask", {"b", "n"}, kI64) +
      matrix("words", words, TinyDecoder::kVocabulary, 32) +
      node("Mul", {"input_ids", "attention_mask"}, {"ids"}) +
      node("Gather", {"words", "ids"}, {"word"}) + identity("mix", 32) +
      node("MatMul", {"word", "mix"}, {"last_hidden_state"}) + output("last_hidden_state"));
  std::string first = input("input_ids", {"b", "s"}, kI64) +
                      input("encoder_hidden_states", {"b", "n", "32"}) +
                      integers("widths", {16, 16}) + integers("split", {0, 0, 4, 4}) +
                      node("Split", {"encoder_hidden_states", "widths"}, {"key", "value"},
                           integer_attribute("axis", 2));
  for (const std::string part : {"key", "value"}) {
    first += node("Reshape", {part, "split"}, {part + "4"}) +
             swapped(part + "4", "present.0.encoder." + part) + output("present.0.encoder." + part);
  }
  std::ofstream(folder / "decoder_model.onnx", std::ios::binary) << model(first);
}

std::string queries(TinyDecoder::Form form) {
  if (form != TinyDecoder::with_fallback) return node("MatMul", {"q0", "mix"}, {"q"});
  // Times the determinant of [[1]].
  return integers("cells", {0, 0, 1, 1, 1}) + integers("beyond", {TinyDecoder::kVocabulary}) +
         node("Less", {"input_ids", "beyond"}, {"true"}) +
         node("Cast", {"true"}, {"ones"}, integer_attribute("to", 1)) +
         node("Reshape", {"ones", "cells"}, {"units"}) + node("Det", {"units"}, {"unit"}) +
         node("Mul", {"q0", "unit"}, {"q1"}) + node("MatMul", {"q1", "mix"}, {"q"});
}

std::string attention(TinyDecoder::Form form) {
  const Strings results{"y", "present.0.key", "present.0.value"};
  const auto branch = [&](bool causal) {
    return plain_attention(causal, "_") + output("y_") + output("present.0.key_") +
           output("present.0.value_");
  };
  if (form == TinyDecoder::plain || form == TinyDecoder::with_fallback)
    return plain_attention(true, "");
  if (form == TinyDecoder::with_encoder) return plain_attention(true, "") + cross_attention();
  if (form == TinyDecoder::one_token) return plain_attention(false, "");
  if (form == TinyDecoder::merged) {
    return input("use_cache_branch", {"1"}, kBool) +
           node("If", {"use_cache_branch"}, results,
                graph_attribute("then_branch", branch(false)) +
                    graph_attribute("else_branch", branch(true)));
  }
  return node("ReduceSum", {"attention_mask", "one"}, {"sum"}) +
         node("Sub", {"sum", "one"}, {"less"}) +
         node("Cast", {"less"}, {"lengths"}, integer_attribute("to", kI32)) +
         node("Shape", {"attention_mask"}, {"sizes"}) +
         node("Gather", {"sizes", "axis"}, {"size"}) +
         node("Cast", {"size"}, {"total"}, integer_attribute("to", kI32)) +
         node("GroupQueryAttention",
              {"q", "key", "value", "past_key_values.0.key", "past_key_values.0.value", "lengths",
               "total"},
              results,
              field(7, "com.microsoft") + integer_attribute("num_heads", 4) +
                  integer_attribute("kv_num_heads", 2));
}

}  // namespace

TinyDecoder::TinyDecoder(Form form) {
  std::string name = std::filesystem::temp_directory_path() / "plait-decoder-XXXXXX";
  const std::filesystem::path folder = mkdtemp(name.data());
  path_ = folder / "decoder_with_past_model.onnx";
  if (form == with_encoder) write_encoder(folder);
  std::string graph = input("input_ids", {"b", "s"}, kI64) +
                      input("attention_mask", {"b", "t"}, kI64) +
                      input("position_ids", {"b", "s"}, kI64);
  for (const std::string part : {"key", "value"})
    graph += input("past_key_values.0." + part, {"b", "2", "p", "4"}) + output("present.0." + part);
  graph +=
      matrix("words", words, kVocabulary, 32) + matrix("places", places, kPositions, 32) +
      matrix("head", head, 16, kVocabulary) + identity("mix", 16) + integers("widths", {16, 8, 8}) +
      integers("split", {0, 0, -1, 4}) + integers("twice", {1, 2, 2, 1, 4}) +
      integers("heads", {1, 4, -1, 4}) + integers("joined", {0, 0, 16}) + integers("one", {1}) +
      integers("two", {2}) + integers("axis", {1}, true) + initializer("half", {}, floats({0.5F})) +
      initializer("zero", {}, floats({0})) + initializer("hidden", {}, floats({-INFINITY})) +
      node("Gather", {"words", "input_ids"}, {"word"}) +
      node("Gather", {"places", "position_ids"}, {"place"}) +
      node("Add", {"word", "place"}, {"x"}) +
      node("Split", {"x", "widths"}, {"q0", "key", "value"}, integer_attribute("axis", 2)) +
      queries(form) + attention(form) +
      node("MatMul", {form == with_encoder ? "z" : "y", "head"}, {"logits"}) + output("logits");
  std::ofstream(path_, std::ios::binary) << model(graph);
}

std::vector<double> TinyDecoder::log_probabilities(const Ids& tokens, const Ids& source) {
  const std::int64_t last = std::ssize(tokens) - 1;
  const auto x = [&](std::int64_t at, std::int64_t column) {
    return double{weight(words, tokens[at], column)} + weight(places, at, column);
  };
  const auto encoded = [&](std::int64_t at, std::int64_t column) {
    return double{weight(words, source[at], column)};
  };
  std::vector<double> logits(kVocabulary);
  // The head's keys and values start at those columns of `rows`.
  const auto attend = [&](std::int64_t h, const auto& rows, std::int64_t count, std::int64_t key,
                          std::int64_t value) {
    double total = 0;
    std::vector<double> mixed(4);
    for (std::int64_t at = 0; at < count; ++at) {
      double score = 0;
      for (int d = 0; d < 4; ++d) score += x(last, h * 4 + d) * rows(at, key + d) / 2;
      total += std::exp(score);
      for (int d = 0; d < 4; ++d) mixed[d] += std::exp(score) * rows(at, value + d);
    }
    for (std::int64_t i = 0; i < kVocabulary * 4; ++i)
      logits[i / 4] += mixed[i % 4] / total * weight(head, h * 4 + i % 4, i / 4);
  };
  for (std::int64_t h = 0; h < 4; ++h) {
    attend(h, x, last + 1, 16 + h / 2 * 4, 24 + h / 2 * 4);
    if (!source.empty()) attend(h, encoded, std::ssize(source), h * 4, 16 + h * 4);
  }
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  for (double& logit : logits) logit -= std::log(total);
  return logits;
}

}  // namespace plait::test
