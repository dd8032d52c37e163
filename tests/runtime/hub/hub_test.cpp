#include "runtime/hub/hub.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "plait/error.h"
#include "tests/runtime/hub/loopback_server.h"

namespace plait::hub {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Each;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::string kCommit(40, 'c');

std::string read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void write(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

std::string etag_of(const std::string& body) {
  return std::to_string(std::hash<std::string>()(body));
}

/// A length-delimited protobuf field.
std::string field(int number, const std::string& value) {
  std::string bytes;
  for (std::size_t rest : {static_cast<std::size_t>((number * 8) + 2), value.size()}) {
    for (; rest >= 128; rest /= 128) bytes += static_cast<char>((rest % 128) + 128);
    bytes += static_cast<char>(rest);
  }
  return bytes + value;
}

std::string tensor_in(const std::string& location) {
  return field(13, field(1, "location") + field(2, location)) + "\x70\x01";
}

std::string model(const std::string& graph) { return field(7, graph) + field(8, ""); }

void expect_error(const std::string& model, ErrorCode code, const std::string& words) {
  try {
    resolve(model);
    ADD_FAILURE() << model << " was resolved";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(words));
  }
}

class HubTest : public testing::Test {
 protected:
  HubTest() {
    std::string pattern = fs::temp_directory_path() / "plait hub XXXXXX";
    home = ::mkdtemp(pattern.data());
    folder = home / ".cache/huggingface/hub/models--owner--repo";
    for (const char* name : {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME",
                             "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
                             "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE"}) {
      ::unsetenv(name);
    }
    set("HOME", home);
    set("no_proxy", "*");
    serve([this](const HttpRequest& request) { return as_the_hub(request); });
  }
  ~HubTest() override { fs::remove_all(home); }

  static void set(const char* name, const std::string& value) { ::setenv(name, value.c_str(), 1); }

  void serve(LoopbackServer::Handler handler) {
    hub = std::make_unique<LoopbackServer>(std::move(handler));
    set("HF_ENDPOINT", hub->url() + "/");
  }

  void put(const std::string& name, const std::string& body) {
    const std::scoped_lock lock(mutex_);
    files_["/owner/repo/resolve/main/" + name] = body;
    files_["/owner/repo/resolve/" + kCommit + "/" + name] = body;
  }

  HttpResponse as_the_hub(const HttpRequest& request) {
    const std::scoped_lock lock(mutex_);
    if (!request.path.starts_with("/owner/repo/")) return {.status = 401};
    const auto file = files_.find(request.path);
    if (file == files_.end()) return {.status = 404};
    return {.headers = {{"x-repo-commit", kCommit}, {"ETag", "W/\"" + etag_of(file->second) + '"'}},
            .body = file->second};
  }

  fs::path home;
  fs::path folder;

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> files_;

 protected:
  std::unique_ptr<LoopbackServer> hub;
};

TEST_F(HubTest, ReturnsAPathAsItIs) { EXPECT_EQ(resolve("some/model.onnx"), "some/model.onnx"); }

TEST_F(HubTest, ANameWithoutItsSchemeGetsTheOneThatWorks) {
  const fs::path before = fs::current_path();
  fs::current_path(home);
  for (const std::string name : {"owner/repo", "owner/repo@v1", "owner/repo/onnx/model.onnx"}) {
    expect_error(name, ErrorCode::not_found, "write hf:" + name);
  }
  write("owner/file", "");
  for (const std::string path : {"owner/file", "owner/repo/model.onnx", "./a/b", "/a/b", "a"}) {
    EXPECT_EQ(resolve(path), path);
  }
  fs::current_path(before);
  EXPECT_THAT(hub->take_requests(), IsEmpty());
}

TEST_F(HubTest, ARepositoryWithoutTheFileGetsWhatWouldWork) {
  const auto list = [&](const std::string& body) {
    serve([body](const HttpRequest& request) {
      return request.path.starts_with("/api/models/owner/repo/revision/")
                 ? HttpResponse{.body = body}
                 : HttpResponse{.status = 404};
    });
  };
  const auto expect = [](const std::string& model, const std::string& words) {
    expect_error(model, ErrorCode::not_found, words);
  };
  list(
      R"({"siblings": [{"rfilename": "a.onnx"}, {"rfilename": "a.onnx_data"}, {"rfilename": "q/b.onnx"}]})");
  expect("hf:owner/repo", "ONNX files:\n  hf:owner/repo/a.onnx\n  hf:owner/repo/q/b.onnx");
  expect("hf:owner/repo@v1/c.onnx", "ONNX files:\n  hf:owner/repo@v1/a.onnx\n");
  list(R"({"siblings": [{"rfilename": "model.safetensors"}]})");
  expect("hf:owner/repo", "It has no ONNX file at all; export one");
  expect("hf:owner/repo", "\n  optimum-cli export onnx --model owner/repo repo");
  for (const char* body : {"<html>", "{}", R"({"siblings": [{"rfilename": 1}]})"}) {
    list(body);
    expect("hf:owner/repo", "as hf:owner/repo/FILE, or export one");
  }
}

TEST_F(HubTest, RefusesMalformedNames) {
  for (const char* name : {"hf:", "hf:owner", "hf:owner/", "hf:/repo", "hf:../repo", "hf:a b/c",
                           "hf:owner/repo/../../x", "hf:owner/repo//x", "hf:owner/repo@",
                           "hf:owner/repo@..", "hf:o@a/repo"}) {
    expect_error(name, ErrorCode::invalid_argument, "hf:OWNER/REPO[/FILE]");
  }
  EXPECT_THAT(hub->take_requests(), IsEmpty());
}

TEST_F(HubTest, WritesTheStandardLayout) {
  put("onnx/model.onnx", "preferred");
  put("model.onnx", "other");
  const fs::path path = resolve("hf:owner/repo");
  EXPECT_EQ(path, folder / "snapshots" / kCommit / "onnx/model.onnx");
  EXPECT_EQ(fs::read_symlink(path), "../../../blobs/" + etag_of("preferred"));
  EXPECT_EQ(read(path), "preferred");
  EXPECT_EQ(read(folder / "refs/main"), kCommit);
}

TEST_F(HubTest, FallsBackToTheTopFolderAndThenNeedsNoServer) {
  put("model.onnx", "top");
  EXPECT_EQ(read(resolve("hf:owner/repo")), "top");
  hub->take_requests();
  EXPECT_EQ(read(resolve("hf:owner/repo")), "top");
  EXPECT_THAT(hub->take_requests(), IsEmpty());
}

TEST_F(HubTest, ACachedSecondChoiceServesOnlyWhileTheFirstCannotBeHad) {
  put("onnx/model.onnx", "preferred");
  put("model.onnx", "other");
  resolve("hf:owner/repo/model.onnx");
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(read(resolve("hf:owner/repo")), "other");
  set("HF_HUB_OFFLINE", "0");
  EXPECT_EQ(read(resolve("hf:owner/repo")), "preferred");
}

TEST_F(HubTest, UsesWhatAnotherProgramCached) {
  write(folder / "refs/main", kCommit);
  write(folder / "snapshots" / kCommit / "onnx/model.onnx", "theirs");
  EXPECT_EQ(read(resolve("hf:owner/repo")), "theirs");
  EXPECT_THAT(hub->take_requests(), IsEmpty());
}

TEST_F(HubTest, APinnedNameOutlastsAMoveOfTheBranch) {
  put("model.onnx", "first");
  const std::string pinned = pin("hf:owner/repo");
  EXPECT_EQ(pinned, "hf:owner/repo@" + kCommit + "/model.onnx");
  EXPECT_THAT(hub->take_requests(), Each(Field(&HttpRequest::method, "HEAD")));
  write(folder / "refs/main", std::string(40, 'd'));
  write(folder / "snapshots" / std::string(40, 'd') / "model.onnx", "second");
  EXPECT_EQ(read(resolve(pinned)), "first");
  EXPECT_EQ(read(resolve("hf:owner/repo/model.onnx")), "second");
}

TEST_F(HubTest, ATagIsCachedApartFromMain) {
  put("model.onnx", "tagged");
  serve([this](HttpRequest request) {
    if (const std::size_t at = request.path.find("/v1.0/"); at != std::string::npos)
      request.path.replace(at, 6, "/main/");
    return as_the_hub(request);
  });
  EXPECT_EQ(read(resolve("hf:owner/repo@v1.0")), "tagged");
  EXPECT_EQ(read(folder / "refs/v1.0"), kCommit);
  EXPECT_FALSE(fs::exists(folder / "refs/main"));
}

TEST_F(HubTest, NoOtherCommitStandsInForTheOneNamed) {
  const std::string model = "hf:owner/repo@" + std::string(40, 'd');
  serve([](const HttpRequest&) {
    return HttpResponse{.headers = {{"X-Repo-Commit", kCommit}, {"ETag", "abc"}}};
  });
  expect_error(model, ErrorCode::unavailable, "another commit");
  serve([](const HttpRequest&) {
    return HttpResponse{.status = 404, .headers = {{"X-Error-Code", "RevisionNotFound"}}};
  });
  expect_error(model, ErrorCode::not_found, "has no revision");
}

TEST_F(HubTest, EscapesFileNames) {
  put("a%20b/m%231.onnx", "odd");
  EXPECT_EQ(read(resolve("hf:owner/repo/a b/m#1.onnx")), "odd");
}

TEST_F(HubTest, EachCacheVariableOutranksTheOneBefore) {
  put("model.onnx", "top");
  const auto cache = [] {
    return resolve("hf:owner/repo").parent_path().parent_path().parent_path().parent_path();
  };
  set("XDG_CACHE_HOME", home / "xdg");
  EXPECT_EQ(cache(), home / "xdg/huggingface/hub");
  set("HF_HOME", "~/hf");
  EXPECT_EQ(cache(), home / "hf/hub");
  set("HF_HUB_CACHE", home / "models");
  EXPECT_EQ(cache(), home / "models");
}

TEST_F(HubTest, FetchesExternalDataWhereverTheModelNamesIt) {
  const auto node_with = [](int number, char kind, const std::string& value) {
    return field(5, field(number, value) + "\xa0\x01" + kind);
  };
  const std::string constant = node_with(5, 4, tensor_in("./parts/model.onnx.data"));
  const std::string branch = field(1, node_with(6, 5, field(1, constant)));
  const std::string decoy = field(5, field(9, tensor_in("weights, not a name")));
  const std::string function = field(25, field(7, node_with(5, 4, tensor_in("function.bin"))));
  put("onnx/model.onnx", model(field(5, tensor_in("model.onnx_data")) + branch + decoy) + function);
  put("onnx/model.onnx_data", "one");
  put("onnx/parts/model.onnx.data", "two");
  put("onnx/function.bin", "three");
  const fs::path beside = resolve("hf:owner/repo").parent_path();
  EXPECT_EQ(read(beside / "model.onnx_data"), "one");
  EXPECT_EQ(read(beside / "parts/model.onnx.data"), "two");
  EXPECT_EQ(read(beside / "function.bin"), "three");
}

TEST_F(HubTest, NamesMissingExternalDataAndFetchesItLater) {
  put("model.onnx", model(field(5, tensor_in("weights.bin"))));
  expect_error("hf:owner/repo", ErrorCode::not_found, "keeps its weights in 'weights.bin'");
  put("weights.bin", "late");
  EXPECT_EQ(read(resolve("hf:owner/repo").parent_path() / "weights.bin"), "late");
}

TEST_F(HubTest, IgnoresExternalDataOutsideTheFolder) {
  put("model.onnx", model(field(5, tensor_in("../../secret")) + field(5, tensor_in("/secret"))));
  resolve("hf:owner/repo");
  EXPECT_THAT(hub->take_requests(), Each(Field(&HttpRequest::path, Not(HasSubstr("secret")))));
}

TEST_F(HubTest, ReportsProgressUpToTheSize) {
  put("model.onnx", std::string(100'000, 'x'));
  std::vector<std::int64_t> seen;
  resolve("hf:owner/repo", [&](const std::string& file, std::int64_t done, std::int64_t total) {
    EXPECT_EQ(file, "model.onnx");
    EXPECT_EQ(total, 100'000);
    seen.push_back(done);
  });
  ASSERT_GT(seen.size(), 1);
  EXPECT_TRUE(std::ranges::is_sorted(seen));
  EXPECT_EQ(seen.back(), 100'000);
}

TEST_F(HubTest, TheTokenStaysWithTheHub) {
  LoopbackServer storage([](const HttpRequest& request) {
    return request.method == "GET" ? HttpResponse{.body = "large"} : HttpResponse{.status = 403};
  });
  serve([&](const HttpRequest&) {
    return HttpResponse{.status = 302,
                        .headers = {{"Location", storage.url() + "/signed"},
                                    {"X-Repo-Commit", kCommit},
                                    {"X-Linked-Etag", "\"abc\""},
                                    {"X-Linked-Size", "5"}}};
  });
  set("HF_TOKEN", "made-up");
  EXPECT_EQ(read(resolve("hf:owner/repo")), "large");
  EXPECT_EQ(read(folder / "blobs/abc"), "large");
  EXPECT_THAT(hub->take_requests(),
              AllOf(Not(IsEmpty()), Each(Field(&HttpRequest::authorization, "Bearer made-up"))));
  EXPECT_THAT(storage.take_requests(),
              AllOf(Not(IsEmpty()), Each(Field(&HttpRequest::authorization, ""))));
}

TEST_F(HubTest, FollowsARenamedRepositoryWithTheStoredToken) {
  put("onnx/model.onnx", "moved");
  serve([this](const HttpRequest& request) {
    if (request.authorization != "Bearer stored") return HttpResponse{.status = 401};
    if (!request.path.starts_with("/old/")) return as_the_hub(request);
    return HttpResponse{.status = 307,
                        .headers = {{"Location", "/owner" + request.path.substr(4)}}};
  });
  write(home / ".cache/huggingface/token", "stored\n");
  EXPECT_EQ(read(resolve("hf:old/repo")), "moved");
}

TEST_F(HubTest, ADamagedDownloadOfTheRightLengthIsNotKept) {
  const auto serve_body = [this](const std::string& body) {
    serve([body](const HttpRequest&) {
      // The SHA-256 of "abc", from FIPS 180.
      return HttpResponse{
          .headers = {{"X-Repo-Commit", kCommit},
                      {"X-Linked-Etag",
                       "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}},
          .body = body};
    });
  };
  serve_body("abd");
  expect_error("hf:owner/repo", ErrorCode::unavailable, "damaged");
  EXPECT_TRUE(fs::is_empty(folder / "blobs"));
  serve_body("abc");
  EXPECT_EQ(read(resolve("hf:owner/repo")), "abc");
}

TEST_F(HubTest, AShortDownloadLeavesNothing) {
  put("model.onnx", "0123456789");
  for (const bool admits_it : {false, true}) {
    serve([this, admits_it](const HttpRequest& request) {
      HttpResponse response = as_the_hub(request);
      if (request.method == "GET") {
        response.body.resize(4);
        if (!admits_it) response.headers["Content-Length"] = "10";
      }
      return response;
    });
    expect_error("hf:owner/repo", ErrorCode::unavailable, "bytes");
    EXPECT_TRUE(fs::is_empty(folder / "blobs"));
    EXPECT_FALSE(fs::exists(folder / "snapshots"));
  }
}

/// The SHA-256 of "abc", from FIPS 180.
const std::string kDigest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// Sends "abc" from where the request says, but at most so many bytes.
HttpResponse part_of_abc(const HttpRequest& request, std::size_t most) {
  const std::string rest =
      std::string("abc").substr(request.range.empty() ? 0 : std::stoi(request.range));
  return {.status = request.range.empty() ? 200 : 206,
          .headers = {{"X-Repo-Commit", kCommit},
                      {"X-Linked-Etag", kDigest},
                      {"X-Linked-Size", "3"},
                      {"Content-Length", std::to_string(rest.size())}},
          .body = rest.substr(0, most)};
}

TEST_F(HubTest, ADownloadGoesOnWhereItBrokeOff) {
  serve([](const HttpRequest& request) { return part_of_abc(request, 1); });
  EXPECT_EQ(read(resolve("hf:owner/repo")), "abc");
  std::vector<std::string> ranges;
  for (const HttpRequest& request : hub->take_requests()) {
    if (request.method == "GET") ranges.push_back(request.range);
  }
  EXPECT_THAT(ranges, testing::ElementsAre("", "1-", "2-"));
}

TEST_F(HubTest, ALaterDownloadGoesOnFromWhatAnEarlierOneLeft) {
  serve([](const HttpRequest& request) {
    return part_of_abc(request, request.range.empty() ? 2 : 0);
  });
  expect_error("hf:owner/repo", ErrorCode::unavailable, "cannot download");
  serve([](const HttpRequest& request) { return part_of_abc(request, 3); });
  EXPECT_EQ(read(resolve("hf:owner/repo")), "abc");
  EXPECT_EQ(hub->take_requests().back().range, "2-");
}

TEST_F(HubTest, NeitherADamagedDraftNorAServerWithoutRangesSpoilsADownload) {
  serve([](const HttpRequest&) { return part_of_abc({}, 3); });
  for (const char* left : {"a", "x", "xyz", "abcd"}) {
    fs::remove_all(folder);
    write(folder / "blobs" / (kDigest + ".incomplete"), left);
    EXPECT_EQ(read(resolve("hf:owner/repo")), "abc") << left;
  }
}

TEST_F(HubTest, AsksAgainAfterABusyAnswerAndNoSoonerThanItSays) {
  put("onnx/model.onnx", "at last");
  serve([this, count = 0](const HttpRequest& request) mutable {
    if (++count == 1) return HttpResponse{.status = 429, .headers = {{"Retry-After", "1"}}};
    return count == 3 ? HttpResponse{.status = 502, .body = "no model"} : as_the_hub(request);
  });
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(read(resolve("hf:owner/repo")), "at last");
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));

  serve([](const HttpRequest&) {
    return HttpResponse{.status = 429, .headers = {{"Retry-After", "3600"}}};
  });
  expect_error("hf:owner/repo/other.onnx", ErrorCode::unavailable, "429, and asks to wait 3600 s");
  EXPECT_EQ(hub->take_requests().size(), 1);
}

TEST_F(HubTest, RemovesWhatAKilledDownloadLeft) {
  put("model.onnx", "whole");
  const fs::path draft = folder / "blobs" / (etag_of("whole") + ".1.incomplete");
  write(draft, "wh");
  EXPECT_EQ(read(resolve("hf:owner/repo")), "whole");
  EXPECT_FALSE(fs::exists(draft));
}

TEST_F(HubTest, ManyAtOnceDownloadOnce) {
  const std::string body(1 << 20, 'x');
  put("model.onnx", body);
  {
    std::vector<std::jthread> users(4);
    for (std::jthread& user : users) {
      user = std::jthread([&] { EXPECT_TRUE(read(resolve("hf:owner/repo")) == body); });
    }
  }
  EXPECT_EQ(std::ranges::count(hub->take_requests(), "GET", &HttpRequest::method), 1);
}

TEST_F(HubTest, ErrorsNameTheirCause) {
  expect_error("hf:owner/repo", ErrorCode::not_found, "no 'onnx/model.onnx' or 'model.onnx'");
  expect_error("hf:owner/private", ErrorCode::not_found, "HF_TOKEN");

  put("model.onnx", "top");
  write(home / "file", "");
  set("HF_HOME", home / "file");
  expect_error("hf:owner/repo", ErrorCode::unavailable, "Not a directory");
  ::unsetenv("HF_HOME");

  serve([](const HttpRequest&) { return HttpResponse{.status = 503}; });
  expect_error("hf:owner/repo", ErrorCode::unavailable, "HTTP 503");

  serve([](const HttpRequest&) {
    return HttpResponse{.headers = {{"X-Repo-Commit", kCommit}, {"ETag", "../../elsewhere"}}};
  });
  expect_error("hf:owner/repo", ErrorCode::unavailable, "no usable X-Repo-Commit and ETag");

  const std::string url = hub->url();
  hub.reset();
  expect_error("hf:owner/repo", ErrorCode::unavailable, "cannot download " + url);

  set("HF_HUB_OFFLINE", "True");
  expect_error("hf:owner/repo", ErrorCode::not_found, "HF_HUB_OFFLINE");
}

}  // namespace
}  // namespace plait::hub
