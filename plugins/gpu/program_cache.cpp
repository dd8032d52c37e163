// A file is a line with the key's size and a checksum, the whole key, and the binary.
#include "plugins/gpu/program_cache.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <tuple>
#include <vector>

#include "graph/ir/fault.h"

namespace plait::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "program-";

std::string head(const std::string& key, std::string_view binary) {
  return ir::str(key.size(), " ", std::hash<std::string_view>()(binary), "\n", key);
}

}  // namespace

fs::path ProgramCache::default_folder() {
  if (const char* given = secure_getenv("PLAIT_KERNEL_CACHE_DIR")) {
    return *given == '\0' ? fs::path() : fs::path(given) / "programs";
  }
  for (const auto& [variable, rest] : {std::pair("XDG_CACHE_HOME", "plait/programs"),
                                       std::pair("HOME", ".cache/plait/programs")}) {
    const char* root = secure_getenv(variable);
    if (root != nullptr && *root == '/') return fs::path(root) / rest;
  }
  return {};
}

fs::path ProgramCache::file_of(const std::string& key) const {
  return folder_ / ir::str(kPrefix, std::hash<std::string>()(key));
}

std::optional<std::string> ProgramCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path file = file_of(key);
  std::ostringstream read;
  read << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string_view content = read.view();
  const std::size_t start = content.find('\n') + 1 + key.size();
  if (start >= content.size() || content.substr(0, start) != head(key, content.substr(start))) {
    return std::nullopt;
  }
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return std::string(content.substr(start));
}

void ProgramCache::keep(const std::string& key, const std::string& binary) const {
  if (folder_.empty() || binary.empty()) return;
  std::error_code error;
  // The files are code, so nobody else may write them.
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
  const fs::path file = file_of(key);
  std::string draft = file.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  const std::string content = head(key, binary) + binary;
  const bool whole = write(descriptor, content.data(), content.size()) == std::ssize(content);
  if (close(descriptor) == 0 && whole) fs::rename(draft, file, error);
  fs::remove(draft, error);
  trim();
}

void ProgramCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(kPrefix)) continue;
    const std::uintmax_t bytes = entry->file_size(error);
    if (!error) files.emplace_back(entry->last_write_time(error), bytes, entry->path());
  }
  std::ranges::sort(files, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [time, bytes, file] : files) {
    total += bytes;
    if (total > most_bytes_) fs::remove(file, error);
  }
}

}  // namespace plait::gpu
