#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <latch>

#include "base/cpu_count.h"
#include "runtime/schedule/thread_pool.h"

namespace plait::core {
namespace {

template <class Task>
void run(const ThreadPool& helpers, std::int64_t count, Task task) {
  helpers.pool()->run(
      helpers.pool()->context, count,
      [](void* arg, std::int64_t index, std::int32_t thread) {
        (*static_cast<Task*>(arg))(index, thread);
      },
      &task);
}

TEST(ThreadPool, RunsEachTaskOnceAndNumbersItsThreads) {
  const ThreadPool helpers(3);
  for (int count = 0; count < 200; ++count) {
    std::vector<int> runs(count);
    std::array<int, 3> by_thread{};
    run(helpers, count, [&](std::int64_t index, int thread) {
      ++runs[index];
      run(helpers, 2,
          [&](std::int64_t, int inner) { by_thread.at(inner) += inner == thread ? 1 : 1000; });
    });
    ASSERT_THAT(runs, testing::Each(1));
    ASSERT_EQ(by_thread[0] + by_thread[1] + by_thread[2], 2 * count);
  }
}

TEST(ThreadPool, WakesEveryHelperAfterTheyHaveSlept) {
  const ThreadPool helpers(3);
  for (int round = 0; round < 3; ++round) {
    std::latch all_here(3);
    std::atomic<int> seen = 0;
    run(helpers, 3, [&](std::int64_t, int thread) {
      all_here.arrive_and_wait();
      seen |= 1 << thread;
    });
    EXPECT_EQ(seen, 0b111);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

class Cores : public testing::Test {
 protected:
  void write(const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << '\n';
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  const std::filesystem::path root_ =
      testing::TempDir() + "plait_cores_" + std::to_string(getpid());
  const std::vector<int> cpus_{0, 1, 2, 3, 4, 5};
};

TEST_F(Cores, HardwareThreadsOfOneCoreCountOnce) {
  EXPECT_EQ(base::usable_cores(cpus_, root_), 6);
  for (const int cpu : cpus_) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          std::to_string(cpu % 3) + "," + std::to_string(cpu % 3 + 3));
  }
  EXPECT_EQ(base::usable_cores(cpus_, root_), 3);
  EXPECT_EQ(base::usable_cores({1, 4}, root_), 1);
}

TEST_F(Cores, TheTightestQuotaAboveTheProcessHolds) {
  write("proc/self/cgroup", "0::/pod/container");
  write("sys/fs/cgroup/pod/container/cpu.max", "max 100000");
  EXPECT_EQ(base::usable_cores(cpus_, root_), 6);
  write("sys/fs/cgroup/pod/cpu.max", "200000 100000");
  EXPECT_EQ(base::usable_cores(cpus_, root_), 2);
  write("sys/fs/cgroup/pod/cpu.max", "10000 100000");
  EXPECT_EQ(base::usable_cores(cpus_, root_), 1);
}

TEST_F(Cores, TheFirstCgroupVersionIsReadToo) {
  write("proc/self/cgroup", "5:memory:/job\n4:cpu,cpuacct:/job");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(base::usable_cores(cpus_, root_), 4);
}

}  // namespace
}  // namespace plait::core
