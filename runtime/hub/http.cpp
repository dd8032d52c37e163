#include "runtime/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <exception>
#include <memory>
#include <nlohmann/json.hpp>

#include "plait/error.h"
#include "runtime/hub/model_name.h"
#include "runtime/hub/sha256.h"

namespace plait::hub {
namespace {

using Receiver = std::function<void(std::string_view)>;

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
    set(CURLOPT_CONNECTTIMEOUT, settings.timeout_seconds);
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
    const CURLcode result = curl_easy_perform(curl_.get());
    // The hub describes a large file in its redirect, whatever the storage behind it says to HEAD.
    if (!header("X-Linked-Etag").empty()) return 200;
    return status(result);
  }

  /// Returns the HTTP status. Throws if there is none, or if the body breaks off.
  long get(const Receiver& receive) {
    receive_ = &receive;
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_data);
    const CURLcode result = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    return status(result);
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

  long status(CURLcode result) const {
    if (result != CURLE_OK && result != CURLE_HTTP_RETURNED_ERROR) {
      fail(message_[0] != '\0' ? message_.data() : curl_easy_strerror(result));
    }
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  std::string url_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  const Receiver* receive_ = nullptr;
  std::exception_ptr thrown_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

void require_success(const Transfer& transfer, long status, const std::string& repository) {
  if (status == 200) return;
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

void download(const Settings& settings, const RemoteFile& file, const Receiver& receive) {
  Transfer transfer(settings, file.repository + "/resolve/" + file.commit + "/" + file.name);
  std::int64_t received = 0;
  Sha256 digest;
  const long status = transfer.get([&](std::string_view bytes) {
    received += std::ssize(bytes);
    if (file.has_digest) digest.add(bytes);
    receive(bytes);
  });
  require_success(transfer, status, file.repository);
  if (file.size >= 0 && received != file.size) {
    transfer.fail("received " + std::to_string(received) + " bytes, but the file has " +
                  std::to_string(file.size));
  }
  if (file.has_digest && digest.finish() != file.etag) {
    transfer.fail("the download is damaged: its SHA-256 is not " + file.etag);
  }
}

}  // namespace plait::hub
