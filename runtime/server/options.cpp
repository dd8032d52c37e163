#include "runtime/server/options.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "runtime/options/compile_options.h"
#include "runtime/process/memory_limit.h"

namespace plait::server {
namespace {

using options::add_count;
using options::add_mebibytes;

void add_seconds(CLI::App& app, const std::string& name, std::chrono::milliseconds& time,
                 const std::string& help) {
  const auto set = [&time, name](double seconds) {
    if (!(seconds >= 0.001 && seconds <= 1e6)) {
      throw CLI::ValidationError(name, "give a number of seconds from 0.001 to 1000000");
    }
    time = std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
  };
  app.add_option_function<double>(name, set, help)->option_text("SECONDS");
}

void add_options(CLI::App& app, Options& o) {
  const auto add = [&](const char* name, const char* form, auto& value, const char* help) {
    return app.add_option(name, value, help)->option_text(form)->allow_extra_args(false);
  };
  app.option_defaults()->take_last()->disable_flag_override();
  app.add_option("MODEL", o.models,
                 "[NAME=] and an ONNX file, hf:OWNER/REPO[/FILE], a folder of "
                 "NAME/VERSION/model.onnx, or a folder with tokenizer.json and onnx/model.onnx")
      ->option_text("...")
      ->required()
      ->take_all();
  add("--host", "ADDRESS", o.host, "Where to listen (default: 127.0.0.1; everywhere: 0.0.0.0)");
  add_count(app, "--http-port", o.http_port, 0, 65535, "(default: 8000; 0 takes a free one)");
  add_count(app, "--grpc-port", o.grpc_port, 0, 65535, "(default: 8001; 0 takes a free one)");
  add("--tls-cert", "FILE", o.tls_certificate, "A chain in PEM: both ports then speak only TLS");
  add("--tls-key", "FILE", o.tls_key, "Its private key");
  add("--token-file", "FILE", o.token_file, "Holds the bearer token that clients must send");
  add("--cors-origin", "ORIGIN", o.cors_origins,
      "Let pages of this origin call it, such as https://example.com, or * (default: none)")
      ->take_all();
  add_count(app, "--workers", o.workers, 0, 1024,
            "Run the models in N processes, which divide the threads, streams and memory, and "
            "take turns at several devices (default: 0, in this one)");
  options::add_compile_options(app, o.compile, o.devices);
  app.get_option("--device")->take_all();
  add("--logits-processor", "CLASS", o.logits_processors,
      "[NAME=]module:Class in Python, for requests to ask for")
      ->take_all();
  options::add_kv_cache_size(app, o.kv_cache_bytes);
  app.add_flag(
      "--share-prefixes", o.share_prefixes,
      "Let requests without a cache_salt reuse each other's prompts, which timing reveals");
  options::add_memory_limit(
      app, [&o](int mebibytes) { o.memory_limit = static_cast<std::size_t>(mebibytes) << 20; });
  app.add_flag("--allow-load", o.allow_load, "Let clients load and unload these models");
  add_seconds(app, "--poll", o.poll, "Look for changed models this often (default: never)");
  add_count(app, "--queue-limit", o.queue_limit, 1, 1 << 20,
            "Requests that a model may have in flight (default: 1024)");
  add_mebibytes(app, "--max-request-size", o.max_request_size, 2047,
                "For a body, and for the tensors in it (default: 128)");
  add_seconds(app, "--client-timeout", o.client_timeout,
              "How long a client may stall (default: 30)");
  add_seconds(app, "--worker-timeout", o.worker_timeout,
              "How long a worker may take over a request (default: 60)");
  add_seconds(app, "--drain-timeout", o.drain_timeout,
              "How long requests get after SIGTERM (default: 25)");
  app.add_flag("--log-requests", o.log_requests, "Log every inference request");
  add("--as-worker", "N", o.worker, "")->check(CLI::Range(0, 1023))->group("");
}

/// An unset variable in a script must not switch off a token or TLS, or swallow the next word.
void refuse_empty_values(const CLI::App& app, const std::vector<std::string>& words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    // What a worker's command adds at the end must still be an option.
    if (words[i] == "--") throw WrongUsage("there is no option '--'");
    const bool is_joined = words[i].ends_with('=');
    if (!is_joined && (i + 1 == words.size() || !words[i + 1].empty())) continue;
    const std::string name = words[i].substr(0, words[i].size() - (is_joined ? 1 : 0));
    const CLI::Option* option = name.starts_with('-') ? app.get_option_no_throw(name) : nullptr;
    if (option == nullptr || option->get_option_text().empty()) continue;
    throw WrongUsage(name + " needs its " + option->get_option_text());
  }
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  Options options;
  CLI::App app("Serve models over HTTP and gRPC, with the KServe v2 protocol and routes for text",
               "plait serve");
  add_options(app, options);
  refuse_empty_values(app, arguments);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.help = app.help()};
  } catch (const CLI::ParseError& error) {
    throw WrongUsage(error.what());
  }
  if (const char* variable = std::getenv("PLAIT_MEMORY_LIMIT");
      options.memory_limit == 0 && variable != nullptr && *variable != '\0')
    options.memory_limit = core::default_memory_limit();
  if (options.host == "localhost") options.host = "127.0.0.1";
  for (std::string& origin : options.cors_origins) {
    // As a browser writes it.
    if (origin.ends_with('/')) origin.pop_back();
    for (char& c : origin) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const std::size_t host = origin.find("://");
    if (origin == "*" ||
        (host != origin.npos && origin.find_first_of("/ ,*", host + 3) == origin.npos))
      continue;
    throw WrongUsage("--cors-origin must be *, or like https://example.com:8080, not '" + origin +
                     "'");
  }
  if (options.tls_certificate.empty() != options.tls_key.empty()) {
    throw WrongUsage("--tls-cert and --tls-key go together");
  }
  if (std::ssize(options.devices) > std::max(options.workers, 1)) {
    throw WrongUsage(base::str(options.devices.size(), " devices need --workers ",
                               options.devices.size(), " or more"));
  }
  return options;
}

}  // namespace plait::server
