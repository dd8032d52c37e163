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
  /// queries of `with_fallback` need a node that no GPU runs. `with_encoder` also attends to the
  /// embeddings of other tokens, and has the files of an export that is not merged.
  enum Form : std::uint8_t { plain, group_query, one_token, merged, with_fallback, with_encoder };

  static constexpr std::int64_t kVocabulary = 29;
  static constexpr std::size_t kTokenBytes = sizeof(float) * 2 * 2 * 4;
  static constexpr std::size_t kPageBytes = 128 * kTokenBytes;

  explicit TinyDecoder(Form form = plain);
  ~TinyDecoder() { std::filesystem::remove_all(path_.parent_path()); }
  TinyDecoder(const TinyDecoder&) = delete;
  TinyDecoder& operator=(const TinyDecoder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// Of the next token, straight from the definition. `source` is the encoder's input.
  static std::vector<double> log_probabilities(const Ids& tokens, const Ids& source = {});

 private:
  std::filesystem::path path_;
};

}  // namespace plait::test
