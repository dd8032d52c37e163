// The command line's grammar and exit status.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <iostream>
#include <memory>
#include <new>

#include "runtime/cli/commands.h"
#include "runtime/options/compile_options.h"

namespace plait::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

/// An option that may be repeated, with one value each time, so that MODEL may follow it.
CLI::Option* add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                          const std::function<void(const std::string&)>& take,
                          const std::string& help) {
  return command.add_option_function<std::string>(name, take, help)
      ->option_text(form)
      ->trigger_on_parse();
}

void add_model_options(CLI::App& command, ModelOptions& options) {
  CompileOptions& compile = options.compile;
  command.add_option("MODEL", options.name, "An ONNX file, or hf:OWNER/REPO[/FILE]")
      ->required()
      ->option_text(" ");
  options::add_compile_options(command, compile, compile.device);
  // So that it reaches Python too, where a command hands over to that.
  options::add_memory_limit(command, [](int mebibytes) {
    setenv("PLAIT_MEMORY_LIMIT", std::to_string(mebibytes).c_str(), 1);
  });
  command.add_flag_callback(
      "--no-fallback", [&compile] { compile.fallback = false; },
      "Fail if the device declines a node, instead of running it on cpu");
  const auto disable = [&](const std::string& pass) { compile.disabled_passes.push_back(pass); };
  add_repeated(command, "--disable-pass", "NAME", disable,
               "Leave out an optimisation that `plait inspect` lists, or all");
}

void add_input_options(CLI::App& command, InputOptions& options) {
  const auto add_file = [&](const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
      throw CLI::ValidationError("--input", "'" + text + "' is not of the form NAME=FILE.npy");
    }
    const std::string name = text.substr(0, equals);
    if (std::ranges::count(options.files, name, &InputFile::input) > 0) {
      throw CLI::ValidationError("--input", "'" + name + "' is given twice");
    }
    options.files.push_back({name, text.substr(equals + 1)});
  };
  const auto add_shape = [&](const std::string& text) {
    const std::optional<ShapeRange> range = parse_shape_range(text);
    if (!range) {
      throw CLI::ValidationError("--shape",
                                 "'" + text + "' is not like NAME=1x128 or NAME=1x4..256");
    }
    options.shapes.push_back(*range);
  };
  CLI::Option* files = add_repeated(command, "-i,--input", "NAME=FILE.npy", add_file,
                                    "One for each input; without any, inputs are generated");
  add_repeated(command, "--shape", "NAME=1x4..256", add_shape,
               "The shape of a generated input; each request draws from the ranges")
      ->excludes(files);
}

void add_run(CLI::App& app) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& command = *app.add_subcommand("run", "Run a model once and summarise its outputs");
  add_model_options(command, options->model);
  add_input_options(command, options->inputs);
  command.add_option("-o,--output", options->output_folder, "Write each output to DIR/NAME.npy")
      ->option_text("DIR");
  command.add_flag("--check", options->check,
                   "Compare with `reference`, and name the first node that differs");
  command.callback([options] { run(*options); });
}

void add_bench(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App& command = *app.add_subcommand("bench", "Measure throughput, latency and memory");
  add_model_options(command, options->model);
  add_input_options(command, options->inputs);
  command.add_option("--time", options->seconds, "How long to measure (default: 5)")
      ->option_text("SECONDS");
  options::add_count(command, "--in-flight", options->in_flight, 1, 1 << 20,
                     "Requests under way at once (default: 1 or --streams for latency, 16 a stream "
                     "for throughput)");
  command.add_flag("--profile", options->model.compile.profile, "Time every step too");
  command
      .add_option("--trace", options->trace_file, "Write streams, groups and kernels for Perfetto")
      ->option_text("FILE");
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] {
    if (!std::isfinite(options->seconds) || options->seconds <= 0) {
      throw CLI::ValidationError("--time", "give a number of seconds above 0");
    }
    bench(*options);
  });
}

/// One that Python carries out.
class TextCommand {
 public:
  TextCommand(CLI::App& app, const char* name, const char* help)
      : command(*app.add_subcommand(name, help)) {
    add_model_options(command, options->model);
    for (const char* unused : {"--hint", "--streams", "--disable-pass"}) {
      command.remove_option(command.get_option(unused));
    }
    command.get_option("MODEL")->description(
        "A folder with tokenizer.json, an ONNX file in one, or hf:OWNER/REPO[/FILE]");
  }

  CLI::Option* operator()(const std::string& name, const char* form, const char* help) const {
    const auto keep = [options = options, name](const std::string& text) {
      options->request.push_back(name + "=" + text);
    };
    return add_repeated(command, "--" + name, form, keep, help);
  }

  void flag(const std::string& name, const char* help) const {
    const auto keep = [options = options, name] { options->request.push_back(name + "=1"); };
    command.add_flag_callback("--" + name, keep, help);
  }

  const std::shared_ptr<TextOptions> options = std::make_shared<TextOptions>();
  CLI::App& command;
};

/// What `embed`, `rerank` and `classify` have in common.
TextCommand add_encoder_command(CLI::App& app, const char* name, const char* help) {
  const TextCommand add(app, name, help);
  const auto file = std::make_shared<std::string>("-");
  add.command
      .add_option("FILE", *file,
                  "Text with one input on each line, or JSON Lines (default: -, standard input)")
      ->option_text(" ");
  add("field", "NAME", "Read JSON Lines, with the text in this field (default for .jsonl: text)");
  add.flag("no-truncate", "Fail at a text that is too long for the model, instead of cutting it");
  add.command.footer("It prints one JSON object a line.");
  add.command.callback([options = add.options, file, name] {
    options->request.insert(options->request.end(),
                            {std::string("command=") + name, "file=" + *file});
    run_text_command("plait._text.encode_command", *options);
  });
  return add;
}

void add_encoder_commands(CLI::App& app) {
  const TextCommand embed = add_encoder_command(app, "embed", "Turn each text into a vector");
  embed("prompt-name", "NAME", "One of the model's prompts, such as query");
  embed("dimensions", "N", "Keep the first so many")->check(CLI::TypeValidator<int>());
  const TextCommand rerank = add_encoder_command(app, "rerank", "Score each text against a query");
  rerank("query", "TEXT", "")->required();
  rerank("top-n", "N", "Print only so many, the best first")->check(CLI::TypeValidator<int>());
  const TextCommand classify =
      add_encoder_command(app, "classify", "Label each text, or its words");
  classify("aggregation", "HOW",
           "Of tokens into entities: simple (default), first, average, max or none");
}

void add_generate(CLI::App& app) {
  const TextCommand add(app, "generate", "Continue a prompt with a language model");
  CLI::App& command = add.command;
  command.footer("Defaults come from the model's generation_config.json.");
  add("prompt", "TEXT", "- reads standard input")->required();
  add.flag("chat", "Answer the prompt, through the chat template");
  for (const auto& [name, help] : std::initializer_list<std::pair<const char*, const char*>>{
           {"max-tokens", "The most to generate (default: 256)"},
           {"temperature", "0 takes the likeliest token"},
           {"top-k", "Keep that many of the likeliest tokens"},
           {"top-p", "Keep the likeliest tokens that add up to this probability"},
           {"min-p", "Keep the tokens that are this share as likely as the likeliest"},
           {"repetition-penalty", "Above 1, makes the tokens seen so far less likely"},
           {"seed", "Makes sampling repeatable"}}) {
    add(name, "N", help)->check(CLI::Number);
  }
  add("stop", "TEXT", "End before this; may be repeated");
  add("logits-processor", "module:Class[=JSON]",
      "Apply it, with that object as its parameters; may be repeated");
  const auto kv_cache_bytes = std::make_shared<std::size_t>(GeneratorOptions().kv_cache_bytes);
  options::add_kv_cache_size(command, *kv_cache_bytes);
  command.callback([options = add.options, kv_cache_bytes] {
    options->request.push_back("kv-cache-bytes=" + std::to_string(*kv_cache_bytes));
    run_text_command("plait._text.generate_command", *options);
  });
}

void add_transcribe(CLI::App& app) {
  const TextCommand add(app, "transcribe", "Turn speech into text with a Whisper model");
  const auto files = std::make_shared<std::vector<std::string>>();
  add.command.add_option("FILE", *files, "WAV, FLAC, MP3, Ogg, M4A or WebM; - is standard input")
      ->required()
      ->option_text("...");
  add("format", "NAME", "text (default), json, verbose_json, srt or vtt");
  add("output-dir", "DIR", "Write a file there for each recording, instead of printing");
  add("language", "CODE", "Such as en (default: detected for each recording)");
  add.flag("translate", "Write it in English");
  add("prompt", "TEXT", "Names and terms to expect, or a style to follow");
  add("temperature", "N", "0 (default) takes the likeliest token")->check(CLI::Number);
  add("jobs", "N", "Recordings at once (default: 16)")->check(CLI::TypeValidator<int>());
  add.command.callback([options = add.options, files] {
    for (const std::string& file : *files) options->request.push_back("file=" + file);
    run_text_command("plait._speech.command", *options);
  });
}

void add_inspect(CLI::App& app) {
  const auto options = std::make_shared<ModelOptions>();
  CLI::App& command = *app.add_subcommand(
      "inspect", "Show a model's inputs and outputs, what runs where, and the optimised graph");
  add_model_options(command, *options);
  command.callback([options] { inspect(*options); });
}

void add_compile(CLI::App& app) {
  const auto options = std::make_shared<ModelOptions>();
  CLI::App& command = *app.add_subcommand(
      "compile", "Download a model, or put it in the cache so that it loads quickly");
  add_model_options(command, *options);
  const auto refuse_empty = [](const std::string& folder) {
    return folder.empty() ? "name a folder" : "";
  };
  command.get_option("--cache-dir")->check(refuse_empty);
  command.callback([options] {
    if (options->compile.cache_dir.empty() && !options->name.starts_with("hf:"))
      throw CLI::RequiredError("--cache-dir");
    compile(*options);
  });
}

void add_devices(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("devices", "List the devices");
  const CLI::Option* json = command.add_flag("--json", "Print JSON");
  command.callback([json] { devices(json->count() > 0); });
}

void add_conform(CLI::App& app) {
  const auto options = std::make_shared<conform::Options>();
  CLI::App& command = *app.add_subcommand("conform", "Test a device against `reference`");
  command.add_option("-d,--device", options->device, "A name from `plait devices`")
      ->required()
      ->option_text("DEVICE");
  command
      .add_option("--filter", options->filter, "Run only the cases with one of these in their name")
      ->option_text("TEXT,...");
  const auto set_part = [options](const std::pair<int, int>& share) {
    std::tie(options->part, options->parts) = share;
    if (share.first < 1 || share.first > share.second)
      throw CLI::ValidationError("--part", "I must be from 1 to N");
  };
  command
      .add_option_function<std::pair<int, int>>("--part", set_part, "Run the I-th of every N cases")
      ->delimiter('/')
      ->option_text("I/N");
  command.add_option("--seed", options->seed, "Decides the inputs (default: 0)")->option_text("N");
  command
      .add_option("--timeout", options->timeout,
                  "Seconds after which a step counts as hung (default: 60)")
      ->check(CLI::Range(1, 1'000'000))
      ->option_text("S");
  command.add_option("--junit", options->junit, "Also write the results as JUnit XML")
      ->option_text("FILE");
  command.callback([options] { check_conformance(*options); });
}

int parse_and_run(int argc, char** argv) {
  if (argc > 1 && argv[1] == std::string_view("serve")) return serve(argv + 2);
  CLI::App app("Plait runs ONNX models, many requests at once.", "plait");
  app.set_version_flag("--version", "plait " + std::string(version()));
  app.require_subcommand(0, 1);
  add_run(app);
  add_bench(app);
  app.add_subcommand("serve", "Serve models over HTTP and gRPC");
  add_generate(app);
  add_transcribe(app);
  add_encoder_commands(app);
  add_compile(app);
  add_inspect(app);
  add_devices(app);
  add_conform(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    std::cerr << "error: " << error.what() << "\nsee `plait "
              << (chosen.empty() ? "" : chosen[0]->get_name() + " ") << "--help`\n";
    return kWrongUsage;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return kWrongUsage;
}

}  // namespace
}  // namespace plait::cli

int main(int argc, char** argv) {
  try {
    const int status = plait::cli::parse_and_run(argc, argv);
    if (std::cout.flush()) return status;
    std::cerr << "error: cannot write to standard output\n";
  } catch (const std::bad_alloc&) {
    std::cerr << "error: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
  }
  return plait::cli::kFailure;
}
