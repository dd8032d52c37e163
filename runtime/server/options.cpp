#include "runtime/server/options.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "graph/ir/fault.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

/// What was given for an option.
struct Value {
  std::string_view option;
  std::string text;

  [[noreturn]] void reject(std::string_view wanted) const {
    throw WrongUsage(ir::str(option, ": ", quote(text), " is not ", wanted));
  }

  int number(int least, int most) const {
    const std::optional<int> value = parse_number<int>(text);
    if (!value || *value < least || *value > most) {
      reject(ir::str("a whole number from ", least, " to ", most));
    }
    return *value;
  }

  std::chrono::milliseconds seconds() const {
    const double value = parse_number<double>(text).value_or(0);
    if (!(value >= 0.001 && value <= 1e6)) reject("a number of seconds from 0.001 to 1000000");
    return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(value));
  }

  /// `names` are in the order of the enumeration.
  template <class Enum>
  Enum choice(std::initializer_list<std::string_view> names) const {
    const auto found = std::ranges::find(names, text);
    if (found == names.end()) reject(ir::str("one of ", names));
    return static_cast<Enum>(found - names.begin());
  }
};

struct Option {
  std::string_view name;
  std::string_view form;  ///< Empty: it takes no value.
  std::string_view help;  ///< Empty: it is not for users.
  void (*set)(Options&, const Value&);
};

constexpr auto kOptions = std::to_array<Option>({
    {"--help", "", "Print this", [](Options& o, const Value&) { o.help = true; }},
    {"--host", "ADDRESS", "Where to listen (default: 127.0.0.1; everywhere: 0.0.0.0)",
     [](Options& o, const Value& v) { o.host = v.text == "localhost" ? "127.0.0.1" : v.text; }},
    {"--http-port", "N", "(default: 8000; 0 takes a free one)",
     [](Options& o, const Value& v) { o.http_port = v.number(0, 65535); }},
    {"--grpc-port", "N", "(default: 8001; 0 takes a free one)",
     [](Options& o, const Value& v) { o.grpc_port = v.number(0, 65535); }},
    {"--tls-cert", "FILE", "A certificate chain in PEM: both ports then speak only TLS",
     [](Options& o, const Value& v) { o.tls_certificate = v.text; }},
    {"--tls-key", "FILE", "Its private key",
     [](Options& o, const Value& v) { o.tls_key = v.text; }},
    {"--token-file", "FILE", "Holds the bearer token that clients must send",
     [](Options& o, const Value& v) { o.token_file = v.text; }},
    {"--workers", "N", "Run the models in N processes (default: 0, in this one)",
     [](Options& o, const Value& v) { o.workers = v.number(0, 1024); }},
    {"--device", "DEVICE", "Or -d. A name from `plait devices`; workers take turns at several",
     [](Options& o, const Value& v) { o.devices.push_back(v.text); }},
    {"--hint", "HINT", "latency or throughput (default)",
     [](Options& o, const Value& v) {
       o.compile.hint = v.choice<Hint>({"latency", "throughput"});
     }},
    {"--precision", "TYPE", "What f32 products may round to: f32 (default), tf32, f16 or bf16",
     [](Options& o, const Value& v) {
       o.compile.precision = v.choice<Precision>({"f32", "tf32", "f16", "bf16"});
     }},
    {"--threads", "N", "Threads for each model, over all workers (default: one per core)",
     [](Options& o, const Value& v) { o.compile.threads = v.number(1, 4096); }},
    {"--streams", "N", "Groups that run at once, likewise (default: as the hint says)",
     [](Options& o, const Value& v) { o.compile.streams = v.number(1, 4096); }},
    {"--cache-dir", "DIR", "Keep compiled models there; workers then share their weights",
     [](Options& o, const Value& v) { o.compile.cache_dir = v.text; }},
    {"--cache-dir-size", "MIB", "The most that it may hold (default: 32768)",
     [](Options& o, const Value& v) {
       o.compile.cache_dir_bytes = std::int64_t{v.number(1, 1 << 30)} << 20;
     }},
    {"--logits-processor", "CLASS", "[NAME=]module:Class in Python, for requests to ask for",
     [](Options& o, const Value& v) { o.logits_processors.push_back(v.text); }},
    {"--kv-cache-size", "MIB", "For each decoder's keys and values (default: 4096)",
     [](Options& o, const Value& v) {
       o.kv_cache_bytes = static_cast<std::size_t>(v.number(1, 1 << 24)) << 20;
     }},
    {"--allow-load", "", "Let clients load and unload these models",
     [](Options& o, const Value&) { o.allow_load = true; }},
    {"--poll", "SECONDS", "Look for changed models this often (default: never)",
     [](Options& o, const Value& v) { o.poll = v.seconds(); }},
    {"--queue-limit", "N", "Requests that a model may have in flight (default: 1024)",
     [](Options& o, const Value& v) { o.queue_limit = v.number(1, 1 << 20); }},
    {"--max-request-size", "MIB", "For a body, and for the tensors in it (default: 128)",
     [](Options& o, const Value& v) {
       o.max_request_size = static_cast<std::size_t>(v.number(1, 2047)) << 20;
     }},
    {"--client-timeout", "SECONDS", "How long a client may stall (default: 30)",
     [](Options& o, const Value& v) { o.client_timeout = v.seconds(); }},
    {"--worker-timeout", "SECONDS", "How long a worker may take over a request (default: 60)",
     [](Options& o, const Value& v) { o.worker_timeout = v.seconds(); }},
    {"--drain-timeout", "SECONDS", "How long requests get after SIGTERM (default: 25)",
     [](Options& o, const Value& v) { o.drain_timeout = v.seconds(); }},
    {"--log-requests", "", "Log every inference request",
     [](Options& o, const Value&) { o.log_requests = true; }},
    {"--as-worker", "N", "", [](Options& o, const Value& v) { o.worker = v.number(0, 1023); }},
});

void check(const Options& options) {
  if (options.models.empty()) throw WrongUsage("MODEL is required");
  if (options.tls_certificate.empty() != options.tls_key.empty()) {
    throw WrongUsage("--tls-cert and --tls-key go together");
  }
  if (std::ssize(options.devices) > std::max(options.workers, 1)) {
    throw WrongUsage(ir::str(options.devices.size(), " devices need --workers ",
                             options.devices.size(), " or more"));
  }
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  Options options;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (!word->starts_with('-')) {
      options.models.push_back(*word);
      continue;
    }
    const std::size_t equals = word->find('=');
    std::string name = word->substr(0, equals);
    name = name == "-d" ? "--device" : name == "-h" ? "--help" : name;
    const auto option = std::ranges::find(kOptions, name, &Option::name);
    if (option == kOptions.end()) throw WrongUsage("there is no option " + quote(name));
    Value value{option->name};
    if (option->form.empty()) {
      if (equals != std::string::npos) throw WrongUsage(name + " takes no value");
    } else {
      if (equals != std::string::npos) {
        value.text = word->substr(equals + 1);
      } else if (word + 1 != arguments.end()) {
        value.text = *++word;
      }
      // An unset variable in a script must not switch off a token or TLS.
      if (value.text.empty()) throw WrongUsage(ir::str(name, " needs its ", option->form));
    }
    option->set(options, value);
  }
  if (!options.help) check(options);
  return options;
}

std::string usage() {
  std::string text =
      "Serve models over HTTP and gRPC, with the KServe v2 protocol and OpenAI's\n\n"
      "Usage: plait serve [NAME=]MODEL... [OPTIONS]\n\n"
      "MODEL is an ONNX file, hf:OWNER/REPO[/FILE], a folder of NAME/VERSION/model.onnx,\n"
      "or a folder with tokenizer.json and onnx/model.onnx.\n\n";
  for (const Option& option : kOptions) {
    if (option.help.empty()) continue;
    std::string left = ir::str("  ", option.name, " ", option.form);
    left.resize(28, ' ');
    text += ir::str(left, option.help, "\n");
  }
  return text;
}

}  // namespace plait::server
