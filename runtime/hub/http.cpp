#include "runtime/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <exception>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "plait/error.h"
#include "runtime/hub/model_name.h"
#include "runtime/hub/sha256.h"

namespace plait::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Receiver = std::function<void(std::string_view)>;

constexpr int kMostRetries = 4;
constexpr std::chrono::milliseconds kFirstPause = 250ms;
/// For all the retries of one request.
constexpr std::chrono::seconds kLongestWait = 60s;
/// In seconds.
constexpr long kTimeToConnect = 10;

/// One request, with the redirects that follow from it.
class Transfer {
 public:
  Transfer(const Settings& settings, const std::string& path)
      : url_(settings.endpoint + "/" + escape(path)) {
    if (!curl_) throw Error(ErrorCode::unavailable, "libcurl could not start");
    set(CURLOPT_URL, url_.c_str());
    set(CURLOPT_USERAGENT, "plait");
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, url_.starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, std::min(settings.timeout_seconds, kTimeToConnect));
    set(CURLOPT_LOW_SPEED_TIME, settings.timeout_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_ERRORBUFFER, message_.data());
    if (!settings.certificate_file.empty()) set(CURLOPT_CAINFO, settings.certificate_file.c_str());
    if (!settings.certificate_folder.empty()) {
      set(CURLOPT_CAPATH, settings.certificate_folder.c_str());
    }
    if (!settings.token.empty()) {
      // libcurl drops these credentials when a redirect leaves the origin.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
    }
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  /// Returns the HTTP status. Throws if there is none.
  long head() {
    set(CURLOPT_NOBODY, 1L);
    const CURLcode result = perform();
    // The hub describes a large file in its redirect, whatever the storage behind it says to HEAD.
    if (!header("X-Linked-Etag").empty()) return 200;
    return status(result);
  }

  /// Returns the HTTP status. Throws if there is none, or if the body breaks off.
  long get(const Receiver& receive) {
    receive_ = &receive;
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_data);
    const CURLcode result = perform();
    if (thrown_) std::rethrow_exception(thrown_);
    return status(result);
  }

  /// Asks for the bytes from there on. A server that honours that answers 206.
  void start_at(std::int64_t offset) { set(CURLOPT_RANGE, (std::to_string(offset) + "-").c_str()); }

  /// That of the last response so far, or 0.
  long last_status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  /// The value in the first response that has the header; empty if none has.
  std::string header(const char* name) const {
    for (int response = 0;; ++response) {
      curl_header* found = nullptr;
      const CURLHcode result =
          curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, response, &found);
      if (result == CURLHE_OK) return found->value;
      if (result != CURLHE_MISSING) return {};
    }
  }

  /// That of the last response, or -1.
  std::int64_t content_length() const {
    curl_off_t length = -1;
    curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return length;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(ErrorCode::unavailable, "cannot download " + url_ + ": " + cause);
  }

 private:
  static std::string escape(std::string_view path) {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    std::string escaped;
    for (const char c : path) {
      const auto byte = static_cast<unsigned char>(c);
      if (std::isalnum(byte) != 0 || std::string_view("/-._~").find(c) != std::string_view::npos) {
        escaped += c;
      } else {
        escaped += {'%', kDigits[byte / 16], kDigits[byte % 16]};
      }
    }
    return escaped;
  }

  /// An exception must not unwind through libcurl.
  static std::size_t on_data(char* data, std::size_t, std::size_t count, void* self) noexcept {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      (*transfer.receive_)({data, count});
      return count;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return 0;
    }
  }

  template <class T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  /// Tries again while the server is busy or at fault. One that cannot be reached fails at once.
  CURLcode perform() {
    std::chrono::milliseconds waited{0};
    for (int retries = 0;; ++retries) {
      const CURLcode result = curl_easy_perform(curl_.get());
      const long code = last_status();
      const bool may_pass = result == CURLE_HTTP_RETURNED_ERROR && (code == 429 || code >= 500);
      const bool is_described = receive_ == nullptr && !header("X-Linked-Etag").empty();
      if (!may_pass || is_described || retries == kMostRetries) return result;
      curl_off_t asked = 0;
      curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &asked);
      if (asked > (kLongestWait - waited) / 1s) {
        fail("the server answered HTTP " + std::to_string(code) + ", and asks to wait " +
             std::to_string(asked) + " s");
      }
      const auto pause =
          std::max<std::chrono::milliseconds>(asked * 1s, kFirstPause * (1 << retries));
      std::this_thread::sleep_for(pause);
      waited += pause;
    }
  }

  long status(CURLcode result) const {
    if (result != CURLE_OK && result != CURLE_HTTP_RETURNED_ERROR) {
      fail(message_[0] != '\0' ? message_.data() : curl_easy_strerror(result));
    }
    return last_status();
  }

  std::string url_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  const Receiver* receive_ = nullptr;
  std::exception_ptr thrown_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

void require_success(const Transfer& transfer, long status, const std::string& repository) {
  if (status == 200 || status == 206) return;
  // The hub does not tell a stranger whether a repository is missing or private.
  if (status == 401 || status == 403 || status == 404) {
    throw Error(ErrorCode::not_found,
                "the hub refused the repository '" + repository + "' (HTTP " +
                    std::to_string(status) +
                    "): check its name, and if it is private or gated, set HF_TOKEN to a token "
                    "that may read it");
  }
  transfer.fail("the server answered HTTP " + std::to_string(status));
}

std::string unquote_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  });
}

std::string digest_of(const fs::path& file) {
  Sha256 digest;
  std::ifstream stream(file, std::ios::binary);
  std::string piece(1 << 20, '\0');
  while (stream.read(piece.data(), std::ssize(piece)).gcount() > 0)
    digest.add(std::string_view(piece).substr(0, stream.gcount()));
  return digest.finish();
}

/// One request for all that follows the `size` bytes in `out`, which it counts on.
void append_rest(Transfer& transfer, const RemoteFile& file, std::ostream& out, std::int64_t& size,
                 const std::function<void(std::int64_t)>& progress) {
  if (size > 0) transfer.start_at(size);
  auto repeated = static_cast<std::size_t>(size);
  const long status = transfer.get([&](std::string_view bytes) {
    if (transfer.last_status() != 206) {
      const std::size_t skipped = std::min(repeated, bytes.size());
      bytes.remove_prefix(skipped);
      repeated -= skipped;
    }
    out << bytes;
    progress(size += std::ssize(bytes));
  });
  require_success(transfer, status, file.repository);
  if (file.size >= 0 && size != file.size) {
    transfer.fail("received " + std::to_string(size) + " bytes, but the file has " +
                  std::to_string(file.size));
  }
}

}  // namespace

std::optional<RemoteFile> look_up(const Settings& settings, const std::string& repository,
                                  const std::string& revision, const std::string& name) {
  Transfer transfer(settings, repository + "/resolve/" + revision + "/" + name);
  const long status = transfer.head();
  if (transfer.header("X-Error-Code") == "RevisionNotFound") {
    throw Error(ErrorCode::not_found,
                "the repository '" + repository + "' has no revision '" + revision + "'");
  }
  if (status == 404 && transfer.header("X-Error-Code") != "RepoNotFound") return std::nullopt;
  require_success(transfer, status, repository);

  RemoteFile file{.repository = repository,
                  .name = name,
                  .commit = transfer.header("X-Repo-Commit"),
                  .etag = unquote_etag(transfer.header("X-Linked-Etag"))};
  if (file.etag.empty()) {
    file.etag = unquote_etag(transfer.header("ETag"));
    file.size = transfer.content_length();
  } else {
    file.has_digest = file.etag.size() == 64;
    const std::string size = transfer.header("X-Linked-Size");
    std::from_chars(size.data(), size.data() + size.size(), file.size);
  }
  if (!is_identifier(file.commit) || !is_identifier(file.etag)) {
    transfer.fail("the answer has no usable X-Repo-Commit and ETag; is that a Hugging Face hub?");
  }
  if (is_commit(revision) && file.commit != revision) {
    transfer.fail("the answer is for another commit, " + file.commit);
  }
  return file;
}

std::optional<std::vector<std::string>> list_files(const Settings& settings,
                                                   const std::string& repository,
                                                   const std::string& revision) try {
  constexpr std::size_t kMostBytes = 16 << 20;
  Transfer transfer(settings, "api/models/" + repository + "/revision/" + revision);
  std::string body;
  const long status = transfer.get([&](std::string_view bytes) {
    if (body.append(bytes).size() > kMostBytes) transfer.fail("the list of files is too long");
  });
  require_success(transfer, status, repository);
  const auto description = nlohmann::json::parse(body);
  std::vector<std::string> names;
  for (const auto& file : description.at("siblings"))
    names.push_back(file.at("rfilename").get<std::string>());
  return names;
} catch (const Error&) {
  return std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void download(const Settings& settings, const RemoteFile& file, const fs::path& draft,
              const std::function<void(std::int64_t)>& progress) {
  const std::string path = file.repository + "/resolve/" + file.commit + "/" + file.name;
  std::error_code ignored;
  auto size = fs::exists(draft) ? static_cast<std::int64_t>(fs::file_size(draft)) : 0;
  // Only a digest shows that what an earlier process has left is sound.
  if (!file.has_digest || size > file.size) size = 0;
  const bool has_resumed = size > 0;
  try {
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(draft, has_resumed ? std::ios::app : std::ios::trunc);
    for (bool is_whole = size == file.size; !is_whole;) {
      const std::int64_t before = size;
      try {
        Transfer transfer(settings, path);
        append_rest(transfer, file, out, size, progress);
        is_whole = true;
      } catch (const Error& error) {
        const bool has_advanced = before < size && size < file.size;
        if (error.code() != ErrorCode::unavailable || !has_advanced) throw;
      }
    }
    out.close();
  } catch (const std::ios::failure&) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + draft.string());
  } catch (...) {
    if (!file.has_digest || size == 0) fs::remove(draft, ignored);
    throw;
  }
  if (!file.has_digest || digest_of(draft) == file.etag) return;
  fs::remove(draft);
  if (has_resumed) return download(settings, file, draft, progress);
  Transfer(settings, path).fail("the download is damaged: its SHA-256 is not " + file.etag);
}

}  // namespace plait::hub
