// With its header, the only file that includes gRPC. Messages stay bytes here.
#include <grpc/grpc.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <condition_variable>
#include <limits>
#include <set>

#include "runtime/server/transport/grpc_call.h"
#include "runtime/server/transport/listener.h"

namespace plait::server {
namespace {

using namespace std::chrono_literals;

class GrpcListener final : public Listener, grpc::CallbackGenericService {
 public:
  GrpcListener(Service& service, const ListenerSettings& settings) : service_(service) {
    const Options& options = service.options();
    const auto milliseconds = [](std::chrono::milliseconds time) {
      return static_cast<int>(
          std::min<std::int64_t>(time.count(), std::numeric_limits<int>::max()));
    };
    grpc::ServerBuilder builder;
    const std::string address = address_text(options.host, options.grpc_port);
    builder.AddListeningPort(address, credentials(settings), &port_);
    builder.RegisterCallbackGenericService(this);
    builder.SetMaxReceiveMessageSize(static_cast<int>(options.max_request_size));
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(options.request_memory()));
    // With it, a second server would share the port instead of failing.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                               static_cast<int>(settings.most_connections));
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                               milliseconds(options.client_timeout));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS,
                               milliseconds(kIdleFactor * options.client_timeout));
    server_ = builder.BuildAndStart();
    if (!server_ || port_ == 0) {
      fail(Status::unavailable, "cannot listen for gRPC on ", address, " (see --grpc-port)");
    }
    watch();
  }

  ~GrpcListener() override {
    // What a drain still waits for now is clients that do not answer.
    if (draining_) grpc_server_cancel_all_calls(server_->c_server());
    chores_.finish();
    server_->Shutdown(std::chrono::system_clock::now());
    server_.reset();
  }

  int port() const override { return port_; }

  void begin_drain() override {
    draining_ = true;
    chores_.post([this] {
      // Tells clients to go elsewhere, and returns when they have.
      server_->Shutdown(std::chrono::system_clock::now() + service_.options().drain_timeout + 1s);
      const std::lock_guard lock(mutex_);
      clients_have_left_ = true;
      on_ended_.notify_all();
    });
    for (const auto& call : open_calls()) call->drain();
  }

  bool wait_until_drained(Clock::time_point deadline) override {
    std::unique_lock lock(mutex_);
    on_ended_.wait_until(lock, deadline, [this] { return calls_.empty(); });
    on_ended_.wait_until(lock, std::min(deadline, Clock::now() + 1s),
                         [this] { return clients_have_left_; });
    return calls_.empty();
  }

 private:
  static std::shared_ptr<grpc::ServerCredentials> credentials(const ListenerSettings& settings) {
    if (settings.certificate.empty()) return grpc::InsecureServerCredentials();
    grpc::SslServerCredentialsOptions options;
    options.pem_key_cert_pairs.push_back({settings.key, settings.certificate});
    return grpc::SslServerCredentials(options);
  }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const auto call = std::make_shared<GrpcCall>(service_, *context, [this](GrpcCall& done) {
      const std::lock_guard lock(mutex_);
      calls_.erase(done.shared_from_this());
      if (calls_.empty()) on_ended_.notify_all();
    });
    call->start();
    const std::lock_guard lock(mutex_);
    calls_.insert(call);
    return call.get();
  }

  std::set<std::shared_ptr<GrpcCall>> open_calls() {
    const std::lock_guard lock(mutex_);
    return calls_;
  }

  void watch() {
    const Clock::time_point limit = Clock::now() - kIdleFactor * service_.options().client_timeout;
    for (const auto& call : open_calls()) call->check(limit);
    chores_.after(1s, [this] { watch(); });
  }

  Service& service_;
  int port_ = 0;
  bool draining_ = false;
  std::mutex mutex_;
  bool clients_have_left_ = false;
  std::condition_variable on_ended_;
  std::set<std::shared_ptr<GrpcCall>> calls_;
  std::unique_ptr<grpc::Server> server_;
  TimerQueue chores_;
};

}  // namespace

std::unique_ptr<Listener> listen_grpc(Service& service, const ListenerSettings& settings) {
  return std::make_unique<GrpcListener>(service, settings);
}

}  // namespace plait::server
