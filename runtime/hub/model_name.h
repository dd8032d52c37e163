#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace plait::hub {

// How Optimum's files of an encoder-decoder begin. A variant's suffix, such as "_int8", may follow.
constexpr std::string_view kEncoder = "encoder_model";
constexpr std::string_view kDecoder = "decoder_model";
constexpr std::string_view kDecoderWithPast = "decoder_with_past_model";
constexpr std::string_view kMergedDecoder = "decoder_model_merged";

/// The parts of `hf:OWNER/REPO[@REVISION][/FILE]`.
struct ModelName {
  std::string repository;  ///< "OWNER/REPO"
  std::string revision;    ///< A branch, a tag or a commit; "main" by default.
  std::string file;        ///< Empty for the default.
};

/// Nothing if `model` does not begin with "hf:". Throws if it does and the rest is malformed.
std::optional<ModelName> parse_model_name(std::string_view model);

/// Whether a revision is a whole commit hash, which never moves.
bool is_commit(std::string_view revision);

/// Whether `path` is relative and has no empty, "." or ".." part, so that it stays in its folder.
bool is_plain_path(std::string_view path);

}  // namespace plait::hub
