#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/float_mode.h"
#include "plait/error.h"
#include "plait/log.h"
#include "runtime/server/entry.h"
#include "runtime/server/log.h"
#include "runtime/server/models/local_executor.h"
#include "runtime/server/text/processes.h"
#include "runtime/server/transport/listener.h"
#include "runtime/server/workers/worker.h"
#include "runtime/server/workers/worker_executor.h"

namespace plait::server {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

/// After the drain's timeout: for sending the failures, and as long again for freeing everything.
constexpr std::chrono::milliseconds kTimeToEnd = 400ms;

Words words_of(const char* const* list) {
  Words words;
  for (; *list != nullptr; ++list) words.emplace_back(*list);
  return words;
}

ListenerSettings listener_settings(const Options& options) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  // Each of the two ports gets its part, and a fifth is left for models and workers.
  ListenerSettings settings{.most_connections = std::min<rlim_t>(files.rlim_cur, 25'000) * 2 / 5};
  if (!options.tls_certificate.empty()) {
    settings.certificate = read_file(options.tls_certificate);
    settings.key = read_file(options.tls_key);
    if (settings.certificate.empty()) fail(Status::invalid, "--tls-cert is an empty file");
  }
  return settings;
}

std::unique_ptr<Executor> make_executor(const Options& options, Words launcher,
                                        const Words& arguments) {
  if (options.workers == 0) return make_local_executor(options);
  launcher.insert(launcher.end(), arguments.begin(), arguments.end());
  return make_worker_executor(options, std::move(launcher));
}

Service make_service(const Options& options, const Words& launcher, const Words& arguments) {
  std::unique_ptr<Executor> executor = make_executor(options, launcher, arguments);
  std::unique_ptr<TextHost> text = make_text_processes(options, launcher, *executor);
  return {options, std::move(executor), std::move(text)};
}

class Server {
 public:
  Server(const Options& options, const Words& launcher, const Words& arguments)
      : service_(make_service(options, launcher, arguments)) {}
  ~Server() { service_.close(); }

  /// It listens first, so that a port in use shows at once, and probes pass while models load.
  void start() {
    const ListenerSettings settings = listener_settings(service_.options());
    http_ = listen_http(service_, settings);
    grpc_ = listen_grpc(service_, settings);
    service_.start();
  }

  void announce() const {
    const Options& options = service_.options();
    const bool is_private = options.host.starts_with("127.") || options.host == "::1";
    if (!is_private && options.token_file.empty()) {
      log("warning", "no_token",
          {{"advice", "anyone who reaches the ports is served: see --token-file"}});
    }
    log("info", "ready",
        {{"http", address_text(options.host, http_port())},
         {"grpc", address_text(options.host, grpc_port())},
         {"pid", getpid()}});
  }

  /// Answers every request, whatever the models do.
  void drain() {
    log("info", "draining");
    service_.begin_drain();
    http_->begin_drain();
    grpc_->begin_drain();
    const auto wait = [this](Clock::duration time) {
      const Clock::time_point deadline = Clock::now() + time;
      return http_->wait_until_drained(deadline) && grpc_->wait_until_drained(deadline);
    };
    const bool drained = wait(service_.options().drain_timeout);
    service_.refuse_all();
    if (!drained) {
      log("warning", "drain_timeout");
      wait(kTimeToEnd);
    }
  }

  const Options& options() const { return service_.options(); }
  int http_port() const { return http_->port(); }
  int grpc_port() const { return grpc_->port(); }

 private:
  Service service_;
  std::unique_ptr<Listener> http_;
  std::unique_ptr<Listener> grpc_;
};

/// For `on_exit`. A kernel or a compiler that still runs would crash while the libraries are torn
/// down, and waiting for it may have no end.
void leave_unless_freed(int status, void* freeing) {
  const std::unique_ptr<std::future<void>> freed(static_cast<std::future<void>*>(freeing));
  if (freed->wait_for(0s) == std::future_status::ready) return;
  std::fflush(nullptr);
  _exit(status);
}

/// Drains the server and frees it. Freeing waits for kernels and loads, which may never return, so
/// it goes on in the background once the time is up. Returns whether it has ended.
template <class Owned>
bool stop(std::unique_ptr<Owned> server) {
  const Clock::time_point limit = Clock::now() + server->options().drain_timeout + 2 * kTimeToEnd;
  std::packaged_task<void()> task([owned = std::move(server)]() mutable {
    const std::unique_ptr<Owned> ending = std::move(owned);
    ending->drain();
  });
  auto freed = std::make_unique<std::future<void>>(task.get_future());
  std::thread thread(std::move(task));
  const bool has_ended = freed->wait_until(limit) == std::future_status::ready;
  if (has_ended) {
    thread.join();
    freed->get();
  } else {
    thread.detach();
    on_exit(leave_unless_freed, freed.release());
    log("warning", "work_abandoned", {{"cause", "a kernel or a load has not returned"}});
  }
  log("info", "stopped");
  return has_ended;
}

/// A handler can reach only what is static.
sem_t& signalled() {
  static sem_t semaphore;
  return semaphore;
}

void set_stop_handler(void (*handler)(int)) {
  for (const int number : {SIGTERM, SIGINT}) std::signal(number, handler);
}

void serve_until_signal(const Options& options, const Words& launcher, const Words& arguments) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // A log that nobody reads any more must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  // Before it is ready there is nothing to drain, and a second signal does not wait either. The
  // default action would not do: a container's first process has none.
  const auto leave = [](int number) { _exit(128 + number); };
  set_stop_handler(leave);

  auto server = std::make_unique<Server>(options, launcher, arguments);
  server->start();
  sem_init(&signalled(), 0, 0);
  set_stop_handler([](int) { sem_post(&signalled()); });
  server->announce();
  while (sem_wait(&signalled()) != 0) continue;
  set_stop_handler(leave);
  if (stop(std::move(server))) return;
  // The runtime's exit handler would wait for that work again.
  std::fflush(nullptr);
  _exit(0);
}

ErrorCode code_of(Status status) {
  switch (status) {
    case Status::invalid: return ErrorCode::invalid_argument;
    case Status::not_found: return ErrorCode::not_found;
    case Status::unsupported: return ErrorCode::unsupported;
    case Status::too_large: return ErrorCode::out_of_memory;
    case Status::internal: return ErrorCode::internal;
    default: return ErrorCode::unavailable;
  }
}

}  // namespace
}  // namespace plait::server

using namespace plait::server;

struct PlaitServer : Server {
  using Server::Server;
};

int plait_server_main(const char* const* launcher, const char* const* arguments) try {
  const plait::base::DefaultFloatMode mode;
  const Words words = words_of(arguments);
  const Options options = parse_options(words);
  if (!options.help.empty()) return std::fputs(options.help.c_str(), stdout) < 0 ? 1 : 0;
  // Python's sink would wait for this call to return, if that started the process.
  plait::set_log_sink({});
  if (options.worker) run_worker(options);
  serve_until_signal(options, words_of(launcher), words);
  return 0;
} catch (const WrongUsage& error) {
  std::fprintf(stderr, "error: %s\nsee `plait serve --help`\n", error.what());
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

PlaitServer* plait_server_start(const char* const* launcher, const char* const* arguments,
                                int* ports, int* code, char* error, std::size_t error_size) try {
  // The threads that parse and print numbers inherit it.
  const plait::base::DefaultFloatMode mode;
  const Words words = words_of(arguments);
  const Options options = parse_options(words);
  if (!options.help.empty() || options.worker)
    throw WrongUsage("a Server has no options 'help' and 'as_worker'");
  auto server = std::make_unique<PlaitServer>(options, words_of(launcher), words);
  server->start();
  server->announce();
  ports[0] = server->http_port();
  ports[1] = server->grpc_port();
  return server.release();
} catch (...) {
  const Failure failure = current_failure();
  *code = static_cast<int>(code_of(failure.status()));
  std::snprintf(error, error_size, "%s", failure.what());
  return nullptr;
}

void plait_server_stop(PlaitServer* server) { stop(std::unique_ptr<PlaitServer>(server)); }
