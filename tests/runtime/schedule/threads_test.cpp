#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <latch>
#include <thread>

#include "base/machine.h"
#include "runtime/schedule/stream_threads.h"

namespace plait::core {
namespace {

/// Starts helpers as the scheduler does, each on a thread of its own.
class Helpers final : public StreamThreads::Host {
 public:
  explicit Helpers(int threads) : threads_(threads) {
    threads_.begin(*this, true);
    threads_.allow(threads - 1);
  }
  ~Helpers() { threads_.allow(0); }
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;

  StreamThreads& threads() { return threads_; }

  template <class Task>
  void run(std::int64_t count, Task task) {
    threads_.pool()->run(
        threads_.pool()->context, count,
        [](void* arg, std::int64_t index, std::int32_t thread) {
          (*static_cast<Task*>(arg))(index, thread);
        },
        &task);
  }

  void call_helpers() noexcept override {
    while (const int number = threads_.fill_vacancy()) {
      started_.emplace_back([this, number](const std::stop_token& stop) {
        while (!stop.stop_requested()) threads_.help(number);
      });
    }
  }
  void want_core(bool /*wanted*/) noexcept override {}

 private:
  StreamThreads threads_;
  std::vector<std::jthread> started_;
};

TEST(StreamThreads, RunEachTaskOnceAndAreNumbered) {
  Helpers helpers(3);
  for (int count = 0; count < 200; ++count) {
    std::vector<int> runs(count);
    std::array<int, 3> by_thread{};
    helpers.run(count, [&](std::int64_t index, int thread) {
      ++runs[index];
      helpers.run(
          2, [&](std::int64_t, int inner) { by_thread.at(inner) += inner == thread ? 1 : 1000; });
    });
    ASSERT_THAT(runs, testing::Each(1));
    ASSERT_EQ(by_thread[0] + by_thread[1] + by_thread[2], 2 * count);
  }
}

TEST(StreamThreads, AKernelGetsNoThreadThatItWasNotToldOf) {
  Helpers helpers(3);
  const auto meet = [&](int threads) {
    std::latch all_here(threads);
    std::atomic<int> seen = 0;
    helpers.run(64, [&](std::int64_t index, int thread) {
      if (index < threads) all_here.arrive_and_wait();
      seen |= 1 << thread;
    });
    return seen.load();
  };
  EXPECT_EQ(meet(3), 0b111);
  helpers.threads().allow(1);
  EXPECT_EQ(helpers.threads().yield(/*may_narrow=*/false), 3);
  EXPECT_EQ(helpers.threads().yield(/*may_narrow=*/true), 2);
  helpers.threads().allow(2);
  EXPECT_EQ(meet(2), 0b011);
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
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000000");
  EXPECT_EQ(base::usable_memory(root_), 3'000'000);
}

TEST_F(Cores, TheTightestMemoryLimitAboveTheProcessHolds) {
  const std::size_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  write("proc/self/cgroup", "0::/pod/container");
  write("sys/fs/cgroup/pod/container/memory.max", "max");
  EXPECT_EQ(base::usable_memory(root_), machine);
  write("sys/fs/cgroup/pod/memory.max", "5000000");
  EXPECT_EQ(base::usable_memory(root_), 5'000'000);
  write("sys/fs/cgroup/pod/container/memory.high", "4000000");
  EXPECT_EQ(base::usable_memory(root_), 4'000'000);
}

}  // namespace
}  // namespace plait::core
