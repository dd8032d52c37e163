#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace plait::server {

/// A program that was started afresh, and holds none of this process's files but its standard
/// streams and one socket. One thread at a time may use it.
class Subprocess {
 public:
  /// Throws if it cannot start. A worker is killed when the thread that started it ends.
  explicit Subprocess(const std::vector<std::string>& command);
  ~Subprocess() { end(); }
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;

  pid_t pid() const { return pid_; }
  /// This process's end, which the caller must close.
  int socket() const { return socket_; }

  /// Kills it unless it has ended, and says how it did: "was killed by signal 9 (Killed)".
  std::string end();

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
  bool ended_ = false;
};

}  // namespace plait::server
