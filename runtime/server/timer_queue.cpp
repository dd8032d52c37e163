#include "runtime/server/timer_queue.h"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <utility>

namespace plait::server {

namespace asio = boost::asio;

TimerQueue::TimerQueue() : thread_(std::make_unique<asio::thread_pool>(1)) {}
TimerQueue::~TimerQueue() { finish(); }

void TimerQueue::post(Task task) {
  if (const std::lock_guard lock(mutex_); thread_) return asio::post(*thread_, std::move(task));
  task();
}

TimerQueue::Ticket TimerQueue::after(Clock::duration delay, Task task) {
  const std::lock_guard lock(mutex_);
  if (!thread_) return {};
  const auto timer = std::make_shared<asio::steady_timer>(*thread_, delay);
  timer->async_wait([timer, task = std::move(task)](boost::system::error_code cancelled) {
    if (!cancelled) task();
  });
  return timer;
}

void TimerQueue::cancel(const Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  if (!thread_) return;
  if (const auto timer = ticket.lock()) static_cast<asio::steady_timer*>(timer.get())->cancel();
}

void TimerQueue::finish() {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<asio::thread_pool> thread = std::move(thread_);
  lock.unlock();
  if (!thread) return;
  asio::post(*thread, [&] { thread->stop(); });
  thread->join();
}

}  // namespace plait::server
