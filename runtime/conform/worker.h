#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

namespace plait::conform {

/// A forked process, which may crash or hang, and the messages that it sends. It ends with this
/// object at the latest.
class Worker {
 public:
  using Send = std::function<void(const std::string& message)>;

  /// The process runs `body` and exits. It may be silent for `timeout` seconds.
  Worker(const std::function<void(const Send&)>& body, int timeout, bool may_dump_core);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// The next message, or none if the process has ended or hangs.
  std::optional<std::string> receive();

  /// These say why there was none.
  bool hung() const { return !status_; }
  bool ended_well() const { return status_ == 0; }
  std::string fate() const;

 private:
  /// Whether the process has ended.
  bool reap();

  int timeout_;
  pid_t pid_ = 0;
  int pipe_ = -1;
  std::string received_;
  std::optional<int> status_;
};

}  // namespace plait::conform
