#include "runtime/conform/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/fault.h"
#include "plait/error.h"

namespace plait::conform {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// What goes before each message.
using Length = std::uint32_t;

void send_to(int pipe, const std::string& message) {
  const auto length = static_cast<Length>(message.size());
  const std::string all =
      std::string(reinterpret_cast<const char*>(&length), sizeof length) + message;
  for (std::string_view rest = all; !rest.empty();) {
    const ssize_t sent = write(pipe, rest.data(), rest.size());
    if (sent < 0 && errno != EINTR) std::_Exit(EXIT_FAILURE);
    if (sent > 0) rest.remove_prefix(sent);
  }
}

/// An exception must not unwind into the parent's code, so it ends the process.
[[noreturn]] void work(const std::function<void(const Worker::Send&)>& body, int pipe) noexcept {
  body([pipe](const std::string& message) { send_to(pipe, message); });
  // With the exit handlers, in which a plugin can fail too.
  std::exit(EXIT_SUCCESS);
}

[[noreturn]] void cannot_start(int error) {
  throw Error(ErrorCode::unavailable, base::str("cannot start a process: ", std::strerror(error)));
}

}  // namespace

Worker::Worker(const std::function<void(const Send&)>& body, int timeout, bool may_dump_core)
    : timeout_(timeout) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) cannot_start(errno);
  // If whoever started this process ignores the signal, `waitpid` learns nothing.
  std::signal(SIGCHLD, SIG_DFL);
  std::fflush(nullptr);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) {
    close(ends[0]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) std::_Exit(EXIT_FAILURE);
    const rlimit none{};
    if (!may_dump_core) setrlimit(RLIMIT_CORE, &none);
    work(body, ends[1]);
  }
  const int error = errno;
  close(ends[1]);
  pipe_ = ends[0];
  if (pid_ > 0) return;
  close(pipe_);
  cannot_start(error);
}

Worker::~Worker() {
  if (!status_) kill(pid_, SIGKILL);
  close(pipe_);
  // A process that is stuck inside a driver may never end.
  for (const auto limit = Clock::now() + 5s; !reap() && Clock::now() < limit;)
    std::this_thread::sleep_for(1ms);
}

bool Worker::reap() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return status_.has_value();
}

std::optional<std::string> Worker::receive() {
  // Counted in slices, so that time for which the command was suspended is no hang.
  constexpr std::chrono::milliseconds kSlice = 50ms;
  for (std::chrono::milliseconds waited{}; waited < std::chrono::seconds(timeout_);) {
    if (Length length = 0; received_.size() >= sizeof length) {
      std::memcpy(&length, received_.data(), sizeof length);
      if (received_.size() >= sizeof length + length) {
        std::string message = received_.substr(sizeof length, length);
        received_.erase(0, sizeof length + length);
        return message;
      }
    }
    // The pipe's end does not tell: a process that the plugin started may hold it open.
    const bool ended = reap();
    pollfd wanted{.fd = pipe_, .events = POLLIN};
    std::array<char, 4096> bytes;
    if (poll(&wanted, 1, ended ? 0 : static_cast<int>(kSlice.count())) <= 0) {
      waited += kSlice;
    } else if (const ssize_t count = read(pipe_, bytes.data(), bytes.size()); count > 0) {
      received_.append(bytes.data(), count);
      continue;
    } else if (!ended) {
      std::this_thread::sleep_for(1ms);
      waited += 1ms;
    }
    if (ended) break;
  }
  return std::nullopt;
}

std::string Worker::fate() const {
  if (!status_)
    return base::str("it hung: a call did not return in ", timeout_, " s (see --timeout)");
  if (WIFSIGNALED(*status_)) return base::str("it crashed: ", strsignal(WTERMSIG(*status_)));
  return base::str("it ended the process with status ", WEXITSTATUS(*status_));
}

}  // namespace plait::conform
