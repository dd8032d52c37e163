#include "runtime/server/workers/subprocess.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include "runtime/frames/frame.h"
#include "runtime/server/protocol/failure.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

/// Returns 0 or an errno.
int spawn(const std::vector<std::string>& command, int socket, pid_t& pid) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, kWorkerSocket);
  posix_spawn_file_actions_addclosefrom_np(&files, kWorkerSocket + 1);
  // Ctrl-C and systemd signal every process at once, but workers must last through the drain.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  sigaddset(&blocked, SIGTERM);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&pid, words[0], &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

Subprocess::Subprocess(const std::vector<std::string>& command) {
  std::array<int, 2> ends{};
  int error = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (error == 0) {
    error = spawn(command, ends[1], pid_);
    ::close(ends[1]);
    if (error != 0) ::close(ends[0]);
  }
  if (error != 0) {
    fail(Status::unavailable, "cannot start ", quote(command[0]), ": ",
         std::generic_category().message(error));
  }
  socket_ = ends[0];
}

std::string Subprocess::end() {
  if (std::exchange(ended_, true)) return {};
  ::kill(pid_, SIGKILL);
  int status = 0;
  while (::waitpid(pid_, &status, 0) < 0) {
    if (errno != EINTR) return "ended";
  }
  if (WIFEXITED(status)) return base::str("exited with status ", WEXITSTATUS(status));
  return base::str("was killed by signal ", WTERMSIG(status), " (", sigdescr_np(WTERMSIG(status)),
                   ")");
}

}  // namespace plait::server
