#include "runtime/server/workers/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <type_traits>

namespace plait::server {
namespace {

/// Room for the control message that carries one descriptor.
struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};

  void attach_to(msghdr& message) {
    message.msg_control = bytes.data();
    message.msg_controllen = bytes.size();
  }
};

void put_descriptor(msghdr& message, int number) {
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {
      .cmsg_len = CMSG_LEN(sizeof number), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &number, sizeof number);
}

}  // namespace

static_assert(std::has_unique_object_representations_v<Frame>, "a frame is sent as its bytes");

Channel::~Channel() {
  shut_down();
  std::unique_lock lock(mutex_);
  ending_ = true;
  lock.unlock();
  has_rest_.notify_one();
  writer_.join();
  ::close(socket_);
}

void Channel::shut_down() const { ::shutdown(socket_, SHUT_RDWR); }

void Channel::send(Frame frame, const Body& payload, SharedFile file) {
  frame.size = payload.size();
  Body message(std::string(reinterpret_cast<const char*>(&frame), sizeof frame));
  message.add(payload);
  const std::lock_guard lock(mutex_);
  const bool writer_is_busy = !unsent_.empty();
  unsent_.insert(unsent_.end(), message.pieces().begin(), message.pieces().end());
  unsent_bytes_ += message.size();
  if (file) unsent_files_.push_back(std::move(file));
  if (writer_is_busy) return;
  write_some();
  if (!unsent_.empty()) has_rest_.notify_one();
}

std::size_t Channel::backlog() {
  const std::lock_guard lock(mutex_);
  return unsent_bytes_;
}

void Channel::wait_for_backlog(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  has_sent_.wait(lock, [&] { return unsent_bytes_ <= bytes; });
}

void Channel::write_some() {
  std::array<iovec, 32> parts{};
  const std::size_t count = std::min(parts.size(), unsent_.size());
  for (std::size_t i = 0; i < count; ++i) {
    parts[i] = {const_cast<char*>(unsent_[i].bytes.data()), unsent_[i].bytes.size()};
  }
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = count};
  Control control;
  if (!unsent_files_.empty()) {
    // With one byte each, no file falls behind its frame.
    message.msg_iovlen = parts[0].iov_len = 1;
    control.attach_to(message);
    put_descriptor(message, unsent_files_.front()->number());
  }
  const ssize_t sent = ::sendmsg(socket_, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (sent < 0) {
    shut_down();
    unsent_files_.clear();
  }
  if (!unsent_files_.empty()) unsent_files_.pop_front();
  const std::size_t gone = sent < 0 ? unsent_bytes_ : static_cast<std::size_t>(sent);
  drop_front(unsent_, gone);
  unsent_bytes_ -= gone;
  has_sent_.notify_all();
}

void Channel::write_rest() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_rest_.wait(lock, [this] { return ending_ || !unsent_.empty(); });
    if (ending_) return;
    lock.unlock();
    pollfd writable{.fd = socket_, .events = POLLOUT};
    ::poll(&writable, 1, -1);
    lock.lock();
    write_some();
  }
}

bool Channel::read(void* place, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    iovec rest{static_cast<char*>(place) + done, size - done};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    Control control;
    control.attach_to(message);
    const ssize_t count = ::recvmsg(socket_, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EINTR) continue;
    // After a file that was lost, later frames would get each other's.
    if (count <= 0 || (message.msg_flags & MSG_CTRUNC) != 0) return false;
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header), sizeof number);
      received_files_.push_back(std::make_shared<const base::Descriptor>(number));
    }
    done += static_cast<std::size_t>(count);
  }
  return true;
}

SharedFile Channel::take_file() {
  if (received_files_.empty()) fail(Status::internal, "a frame has come without its file");
  SharedFile file = std::move(received_files_.front());
  received_files_.pop_front();
  return file;
}

std::optional<std::pair<Frame, std::string>> Channel::receive() try {
  Frame frame;
  if (!read(&frame, sizeof frame)) return std::nullopt;
  std::string payload(frame.size, '\0');
  if (!read(payload.data(), payload.size())) return std::nullopt;
  return std::pair(frame, std::move(payload));
} catch (const std::exception&) {
  // With no memory for a payload, the frames that follow cannot be found.
  return std::nullopt;
}

}  // namespace plait::server
