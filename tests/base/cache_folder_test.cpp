#include "base/cache_folder.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "base/fault.h"

namespace plait::base {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
namespace fs = std::filesystem;

class Folder : public testing::Test {
 protected:
  ~Folder() override { fs::remove_all(path_); }

  static void keep(const CacheFolder& folder, const std::string& key, const std::string& part) {
    CacheFolder::Draft draft(folder, key);
    draft.add(part.data(), part.size());
    draft.publish();
  }

  static std::vector<std::string> find(const CacheFolder& folder, const std::string& key) {
    const CacheEntry entry = folder.find(key).value_or(CacheEntry());
    return {entry.parts.begin(), entry.parts.end()};
  }

  const fs::path path_ = testing::TempDir() + "plait_folder_" + std::to_string(getpid());
  const CacheFolder folder_{path_, 2500, ".entry"};
  const std::string part_ = std::string(1000, 'x');
};

TEST_F(Folder, DropsWhatWasUsedLongestAgoAndLeavesOtherFiles) {
  const CacheFolder others(path_, 10'000, ".other");
  keep(others, "a", std::string(5000, 'y'));
  keep(folder_, "a", part_);
  keep(folder_, "b", part_);
  for (const fs::path& file : fs::directory_iterator(path_))
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  EXPECT_THAT(find(folder_, "a"), ElementsAre(part_));
  keep(folder_, "c", part_);
  EXPECT_THAT(find(folder_, "a"), ElementsAre(part_));
  EXPECT_THAT(find(folder_, "b"), IsEmpty());
  EXPECT_THAT(find(folder_, "c"), ElementsAre(part_));
  EXPECT_THAT(find(others, "a"), ElementsAre(std::string(5000, 'y')));
}

TEST_F(Folder, RemovesAFileOfAnotherFormatOrKey) {
  keep(folder_, "a", part_);
  fs::copy_file(folder_.file_of("a"), folder_.file_of("copied"));
  std::ofstream(folder_.file_of("text")) << "4 12345\ntext" << part_;
  std::ofstream(folder_.file_of("empty")).flush();
  for (const char* key : {"copied", "text", "empty"}) {
    EXPECT_THAT(find(folder_, key), IsEmpty());
    EXPECT_FALSE(fs::exists(folder_.file_of(key))) << key;
  }
}

TEST_F(Folder, APrivateOneIsItsOwnersAlone) {
  const CacheFolder folder(path_, 2500, ".entry", /*is_private=*/true);
  keep(folder, "a", part_);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder.file_of("a")).permissions(), fs::perms::owner_read);
}

TEST_F(Folder, OneThatCannotBeMadeKeepsNothing) {
  keep(folder_, "a", part_);
  const CacheFolder below(folder_.file_of("a") / "below", 2500, ".entry");
  EXPECT_THROW(keep(below, "a", part_), base::Fault);
  EXPECT_THAT(find(below, "a"), IsEmpty());
}

}  // namespace
}  // namespace plait::base
