#include "runtime/hub/hub.h"

#include <algorithm>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "graph/onnx/external_data.h"
#include "plait/error.h"
#include "runtime/hub/cache.h"
#include "runtime/hub/http.h"
#include "runtime/hub/model_name.h"
#include "runtime/hub/settings.h"

namespace plait::hub {
namespace {

namespace fs = std::filesystem;

/// A file in the cache.
struct LocalFile {
  std::string commit;
  std::string name;
  fs::path path;
};

/// A repository's files, from the cache where it has them and else from the hub.
class Repository {
 public:
  Repository(std::string name, Progress progress)
      : name_(std::move(name)),
        progress_(std::move(progress)),
        settings_(read_settings()),
        cache_(settings_.cache, name_) {}

  /// The first of `choices` that the main branch has.
  LocalFile first_of(const std::vector<std::string>& choices) const {
    const std::string commit = cache_.main_commit();
    bool earlier_are_missing = true;
    for (const std::string& choice : choices) {
      if (const auto path = cache_.find(commit, choice)) {
        LocalFile cached{commit, choice, *path};
        return earlier_are_missing ? cached : download_first_or(choices, cached);
      }
      earlier_are_missing = earlier_are_missing && cache_.is_known_missing(commit, choice);
    }
    return download_first(choices);
  }

  /// Puts the files that hold the weights of `model` beside it.
  void add_external_data(const LocalFile& model) const {
    for (const std::string& location : onnx::external_data_files(model.path).names) {
      const fs::path relative = fs::path(location).lexically_normal();
      // The importer refuses any other, and says why.
      if (!is_plain_path(relative.native())) continue;
      const std::string name = fs::path(model.name).parent_path() / relative;
      if (cache_.find(model.commit, name)) continue;
      const std::optional<RemoteFile> remote = ask(model.commit, name);
      if (!remote) {
        throw Error(ErrorCode::not_found, "'" + model.name + "' keeps its weights in '" + name +
                                              "', which the repository '" + name_ + "' lacks");
      }
      store(*remote);
    }
  }

 private:
  LocalFile download_first(const std::vector<std::string>& choices) const {
    std::string tried;
    for (auto choice = choices.begin(); choice != choices.end(); ++choice) {
      if (const std::optional<RemoteFile> remote = ask("main", *choice)) {
        LocalFile file = store(*remote);
        std::for_each(choices.begin(), choice,
                      [&](const std::string& name) { cache_.set_missing(file.commit, name); });
        cache_.set_main_commit(file.commit);
        return file;
      }
      tried += (tried.empty() ? "'" : " or '") + *choice + "'";
    }
    throw Error(ErrorCode::not_found, "the hub has no " + tried + " in the repository '" + name_ +
                                          "': name an ONNX file that it has, as hf:" + name_ +
                                          "/FILE");
  }

  /// For when another program has cached a later choice, and the hub may have an earlier one.
  LocalFile download_first_or(const std::vector<std::string>& choices, LocalFile cached) const {
    try {
      return download_first(choices);
    } catch (const Error&) {
      return cached;
    } catch (const std::system_error&) {
      return cached;
    }
  }

  std::optional<RemoteFile> ask(const std::string& revision, const std::string& file) const {
    if (settings_.offline) {
      throw Error(ErrorCode::not_found, "hf:" + name_ + "/" + file + " is not in the cache at " +
                                            settings_.cache.string() +
                                            ", and HF_HUB_OFFLINE forbids a download");
    }
    return look_up(settings_, name_, revision, file);
  }

  LocalFile store(const RemoteFile& remote) const {
    const auto write = [&](std::ostream& out) {
      std::int64_t done = 0;
      download(settings_, remote, [&](std::string_view bytes) {
        out << bytes;
        done += std::ssize(bytes);
        if (progress_) progress_(remote.name, done, std::max<std::int64_t>(remote.size, 0));
      });
    };
    return {remote.commit, remote.name, cache_.add(remote.commit, remote.name, remote.etag, write)};
  }

  std::string name_;
  Progress progress_;
  Settings settings_;
  Cache cache_;
};

}  // namespace

fs::path resolve(const std::string& model, const Progress& progress) {
  const std::optional<ModelName> name = parse_model_name(model);
  if (!name) return model;

  std::vector<std::string> choices{name->file};
  if (name->file.empty()) choices = {"onnx/model.onnx", "model.onnx"};
  try {
    const Repository repository(name->repository, progress);
    LocalFile file = repository.first_of(choices);
    repository.add_external_data(file);
    return std::move(file.path);
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::unavailable,
                "cannot keep " + model + " in the cache (set HF_HOME to move it): " + error.what());
  }
}

}  // namespace plait::hub
