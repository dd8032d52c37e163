#include "runtime/hub/hub.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <system_error>
#include <utility>
#include <vector>

#include "graph/onnx/files/external_data.h"
#include "plait/error.h"
#include "runtime/hub/cache.h"
#include "runtime/hub/http.h"
#include "runtime/hub/model_name.h"
#include "runtime/hub/settings.h"

namespace plait::hub {
namespace {

namespace fs = std::filesystem;

const std::vector<std::string> kUsualFiles{"onnx/model.onnx", "model.onnx"};

/// One version of a file, which need not be in the cache.
struct Version {
  std::string commit;
  std::string name;
};

/// A model's files, from the cache where it has them and else from the hub.
class Repository {
 public:
  Repository(const ModelName& model, Progress progress, std::vector<std::string> defaults)
      : name_(model.repository),
        revision_(model.revision),
        choices_(model.file.empty() ? std::move(defaults) : std::vector{model.file}),
        progress_(std::move(progress)),
        settings_(read_settings()),
        cache_(settings_.cache, name_) {}

  /// The first of the choices that the revision has.
  Version model(bool downloads) const {
    const std::string commit = cache_.commit_of(revision_);
    bool earlier_are_missing = true;
    for (const std::string& choice : choices_) {
      if (cache_.find(commit, choice)) {
        const Version cached{commit, choice};
        return earlier_are_missing ? cached : remote_model_or(cached, downloads);
      }
      earlier_are_missing = earlier_are_missing && cache_.is_known_missing(commit, choice);
    }
    return remote_model(downloads);
  }

  /// The model's path, with the files that hold its weights beside it.
  fs::path fetch_model() const {
    const auto [commit, file] = model(true);
    const std::optional<fs::path> path = fetch({commit, file});
    if (!path) throw Error(ErrorCode::not_found, "'" + file + "' has gone from '" + name_ + "'");
    for (const std::string& location : onnx::external_data_files(*path).names) {
      const fs::path relative = fs::path(location).lexically_normal();
      // The importer refuses any other, and says why.
      if (!is_plain_path(relative.native())) continue;
      const std::string name = fs::path(file).parent_path() / relative;
      if (fetch({commit, name})) continue;
      throw Error(ErrorCode::not_found, "'" + file + "' keeps its weights in '" + name +
                                            "', which the repository '" + name_ + "' lacks");
    }
    return *path;
  }

  /// The revision must be a commit.
  std::optional<fs::path> fetch_optional(const std::string& file) const {
    if (!cache_.find(revision_, file) && cache_.is_known_missing(revision_, file)) return {};
    if (std::optional<fs::path> path = fetch({revision_, file})) return path;
    // A mirror gives the same 404 for a commit that it has lost as for a file that never was.
    if (std::ranges::none_of(choices_,
                             [&](const auto& model) { return !!ask(revision_, model); })) {
      throw no_model();
    }
    cache_.set_missing(revision_, file);
    return {};
  }

 private:
  std::optional<fs::path> fetch(const Version& file) const {
    if (std::optional<fs::path> path = cache_.find(file.commit, file.name)) return path;
    const std::optional<RemoteFile> remote = ask(file.commit, file.name);
    return remote ? std::optional(store(*remote)) : std::nullopt;
  }

  Version remote_model(bool downloads) const {
    for (auto choice = choices_.begin(); choice != choices_.end(); ++choice) {
      if (const std::optional<RemoteFile> remote = ask(revision_, *choice)) {
        if (downloads) store(*remote);
        std::for_each(choices_.begin(), choice,
                      [&](const std::string& name) { cache_.set_missing(remote->commit, name); });
        cache_.set_commit(revision_, remote->commit);
        return {remote->commit, *choice};
      }
    }
    throw no_model();
  }

  /// For when another program has cached a later choice, and the hub may have an earlier one.
  Version remote_model_or(Version cached, bool downloads) const {
    try {
      return remote_model(downloads);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled) throw;
      return cached;
    } catch (const std::system_error&) {
      return cached;
    }
  }

  Error no_model() const {
    std::string tried;
    // Any further ones are those of an encoder-decoder.
    for (const std::string& choice : choices_ | std::views::take(2))
      tried += (tried.empty() ? "'" : " or '") + choice + "'";
    return {ErrorCode::not_found, "the hub has no " + tried + " in the repository '" + name_ +
                                      "' at " + revision_ + ". " + what_would_work()};
  }

  std::string what_would_work() const {
    constexpr std::size_t kMostShown = 20;
    const std::string prefix = "hf:" + name_ + (revision_ == "main" ? "" : "@" + revision_) + "/";
    const std::string folder = fs::path(name_).filename();
    const std::string how_to_export =
        "export one with Optimum, and use the file that it writes to " + folder +
        "/:\n  pip install 'optimum[onnx]'\n  optimum-cli export onnx --model " + name_ + " " +
        folder;
    auto files = list_files(settings_, name_, revision_);
    if (!files) return "Name an ONNX file that it has, as " + prefix + "FILE, or " + how_to_export;
    std::erase_if(*files, [](const std::string& file) {
      return !file.ends_with(".onnx") ||
             std::ranges::any_of(file, [](unsigned char c) { return c < ' '; });
    });
    if (files->empty()) return "It has no ONNX file at all; " + how_to_export;
    std::string text = "Name one of its ONNX files:";
    for (std::size_t i = 0; i < std::min(files->size(), kMostShown); ++i)
      text += "\n  " + prefix + (*files)[i];
    if (files->size() > kMostShown)
      text += "\n  and " + std::to_string(files->size() - kMostShown) + " more";
    return text;
  }

  std::optional<RemoteFile> ask(const std::string& revision, const std::string& file) const {
    if (settings_.offline) {
      throw Error(ErrorCode::not_found, "hf:" + name_ + "/" + file + " is not in the cache at " +
                                            settings_.cache.string() +
                                            ", and HF_HUB_OFFLINE forbids asking the hub for it; "
                                            "use the model once without that");
    }
    return look_up(settings_, name_, revision, file);
  }

  fs::path store(const RemoteFile& remote) const {
    const auto write = [&](const fs::path& draft) {
      download(settings_, remote, draft, [&](std::int64_t done) {
        if (progress_) progress_(remote.name, done, std::max<std::int64_t>(remote.size, 0));
      });
    };
    return cache_.add(remote.commit, remote.name, remote.etag, write);
  }

  std::string name_;
  std::string revision_;
  std::vector<std::string> choices_;
  Progress progress_;
  Settings settings_;
  Cache cache_;
};

/// Whether `model` is no path here, and would be a likely name with "hf:" before it.
bool lacks_scheme(const std::string& model) try {
  const ModelName name = parse_model_name("hf:" + model).value_or(ModelName());
  const fs::path start =
      name.file.empty() ? fs::path(model) : fs::path(name.repository).parent_path();
  std::error_code ignored;
  return !name.repository.ends_with(".onnx") &&
         fs::symlink_status(start, ignored).type() == fs::file_type::not_found;
} catch (const Error&) {
  return false;
}

template <class Use>
auto with_repository(const ModelName& model, const Progress& progress, const Use& use,
                     const std::vector<std::string>& defaults = kUsualFiles) {
  try {
    return use(Repository(model, progress, defaults));
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::unavailable,
                "cannot keep hf:" + model.repository +
                    " in the cache (set HF_HOME to move it): " + error.what());
  }
}

}  // namespace

fs::path resolve(const std::string& model, const Progress& progress) {
  const std::optional<ModelName> name = parse_model_name(model);
  if (!name && lacks_scheme(model)) {
    throw Error(
        ErrorCode::not_found,
        "cannot load '" + model +
            "': there is no such file; for a model on the Hugging Face hub, write hf:" + model);
  }
  if (!name) return model;
  return with_repository(*name, progress, [](const Repository& in) { return in.fetch_model(); });
}

std::string pin(const std::string& model) {
  const std::optional<ModelName> name = parse_model_name(model);
  return !name || is_commit(name->revision) ? model : pin_file(model, kUsualFiles);
}

std::string pin_file(const std::string& model, const std::vector<std::string>& defaults) {
  const std::optional<ModelName> name = parse_model_name(model);
  if (!name || (is_commit(name->revision) && !name->file.empty())) return model;
  const auto [commit, file] =
      with_repository(*name, {}, [](const Repository& in) { return in.model(false); }, defaults);
  return "hf:" + name->repository + "@" + commit + "/" + file;
}

std::optional<fs::path> find_file(const std::string& pinned, const std::string& file,
                                  const Progress& progress) {
  const std::optional<ModelName> name = parse_model_name(pinned);
  if (!name || !is_plain_path(file)) {
    throw Error(ErrorCode::invalid_argument, "'" + file + "' cannot be a file of '" + pinned + "'");
  }
  return with_repository(*name, progress,
                         [&](const Repository& in) { return in.fetch_optional(file); });
}

std::optional<EncoderDecoderFiles> encoder_decoder_files(const std::string& decoder) {
  const std::string name = fs::path(decoder).filename();
  const std::string folder = decoder.substr(0, decoder.size() - name.size());
  for (const std::string_view stem : {kMergedDecoder, kDecoderWithPast}) {
    if (!name.starts_with(stem) || !name.ends_with(".onnx")) continue;
    const auto beside = [&](std::string_view other) {
      return folder + std::string(other) + name.substr(stem.size());
    };
    return EncoderDecoderFiles{beside(kEncoder),
                               stem == kMergedDecoder ? decoder : beside(kDecoder)};
  }
  return std::nullopt;
}

}  // namespace plait::hub
