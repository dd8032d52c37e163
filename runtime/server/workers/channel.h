#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/file.h"
#include "runtime/frames/frame.h"
#include "runtime/server/protocol/body.h"
#include "runtime/server/protocol/failure.h"

namespace plait::server {

using SharedFile = std::shared_ptr<const base::Descriptor>;

/// One end of a socket that carries frames.
class Channel {
 public:
  /// Takes over the descriptor.
  explicit Channel(int socket) : socket_(socket), writer_([this] { write_rest(); }) {}
  ~Channel();

  /// Never waits. Any thread may call it. Once the other end is gone, it does nothing.
  void send(Frame frame, const Body& payload = {}, SharedFile file = nullptr);
  /// Waits for the next frame. Nothing once the other end is gone, or after `shut_down`.
  std::optional<std::pair<Frame, std::string>> receive();
  /// The file of the frame that was last received. The receiving thread must call it for each
  /// frame that was sent with one, and for no other.
  SharedFile take_file();
  void shut_down() const;
  /// How many bytes the other end has not taken yet.
  std::size_t backlog();
  /// Returns once that is at most `bytes`, or the other end is gone.
  void wait_for_backlog(std::size_t bytes);

 private:
  bool read(void* place, std::size_t size);
  /// Sends what the socket takes now. Hold the lock.
  void write_some();
  void write_rest();

  const int socket_;
  std::mutex mutex_;
  std::condition_variable has_rest_;
  std::condition_variable has_sent_;
  std::deque<Body::Piece> unsent_;
  std::size_t unsent_bytes_ = 0;
  // Files travel in order, each no later than its frame.
  std::deque<SharedFile> unsent_files_;
  std::deque<SharedFile> received_files_;
  bool ending_ = false;
  std::thread writer_;
};

}  // namespace plait::server
