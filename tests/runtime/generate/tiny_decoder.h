#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

namespace plait::test {

using Ids = std::vector<std::int64_t>;

/// The file of a decoder with one layer, whose four query heads share two heads of keys.
class TinyDecoder {
 public:
  /// `one_token` is right only for one token at a time, and `merged` has that as a branch. The
  /// queries of `with_fallback` need a node that no GPU runs.
  enum Form : std::uint8_t { plain, group_query, one_token, merged, with_fallback };

  static constexpr std::int64_t kVocabulary = 29;
  static constexpr std::size_t kTokenBytes = sizeof(float) * 2 * 2 * 4;

  explicit TinyDecoder(Form form = plain);
  ~TinyDecoder() { std::filesystem::remove(path_); }
  TinyDecoder(const TinyDecoder&) = delete;
  TinyDecoder& operator=(const TinyDecoder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// Of the next token, straight from the definition.
  static std::vector<double> log_probabilities(const Ids& tokens);

 private:
  std::filesystem::path path_;
};

}  // namespace plait::test
