#include "runtime/conform/report.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#include "base/fault.h"
#include "plait/error.h"
#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_-+/.,:", c) != nullptr;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string command_for(const Options& options) {
  const char* path = std::getenv("PLAIT_PLUGIN_PATH");
  std::string text = path != nullptr ? "PLAIT_PLUGIN_PATH=" + shell_word(path) + " " : "";
  text += shell_word(program_invocation_name) + " conform -d " + shell_word(options.device);
  if (!options.filter.empty()) text += " --filter " + shell_word(options.filter);
  if (options.parts > 1) text += base::str(" --part ", options.part, "/", options.parts);
  text += base::str(" --seed ", options.seed);
  if (options.timeout != Options().timeout) text += base::str(" --timeout ", options.timeout);
  return text;
}

/// A plugin's message can hold any bytes. Those above ASCII pass as Latin-1.
std::string xml(const std::string& text) {
  std::string escaped;
  for (const unsigned char c : text) {
    if (c < ' ' && c != '\n') {
      escaped += ' ';
    } else if (c > '~' || std::strchr("\n<>&\"", c) != nullptr) {
      escaped += base::str("&#", int{c}, ";");
    } else {
      escaped += static_cast<char>(c);
    }
  }
  return escaped;
}

}  // namespace

Report::Report(const Options& options, std::ostream& out) : options_(options), out_(out) {
  if (options.junit.empty()) return;
  junit_.open(options.junit);
  check_junit();
}

void Report::add(const std::string& name, const Verdict& verdict) {
  const Options alone{.device = options_.device,
                      .filter = name,
                      .seed = options_.seed,
                      .timeout = options_.timeout};
  record({name, verdict, verdict.kind == Verdict::wrong ? command_for(alone) : ""});
}

void Report::add_device_failure(const std::string& name, const std::string& why) {
  record({"device/" + name, {Verdict::wrong, false, why}, command_for(options_)});
}

void Report::record(Entry entry) {
  const Clock::time_point now = Clock::now();
  entry.seconds = std::chrono::duration<double>(now - last_).count();
  last_ = now;
  if (entry.verdict.kind == Verdict::wrong) {
    out_ << "wrong: " << entry.name << ' ' << entry.verdict.why << "\n  to repeat: " << entry.rerun
         << std::endl;
  }
  entries_.push_back(std::move(entry));
}

Counts Report::finish() {
  Counts counts;
  for (const Entry& entry : entries_) {
    const Verdict::Kind kind = entry.verdict.kind;
    ++(kind == Verdict::passed     ? counts.passed
       : kind == Verdict::declined ? counts.declined
       : kind == Verdict::wrong    ? counts.failed
                                   : counts.not_run);
    counts.taken += entry.verdict.taken ? 1 : 0;
  }
  print_declined();
  out_ << options_.device << ": " << counts.passed << " passed, " << counts.declined
       << " declined, " << counts.failed << " wrong";
  if (counts.not_run > 0)
    out_ << ", " << counts.not_run << " not run since " << entries_.back().verdict.why;
  out_ << '\n';
  if (junit_.is_open()) write_junit(counts);
  return counts;
}

void Report::print_declined() const {
  std::set<std::string> attempted;
  for (const Entry& entry : entries_) {
    if (entry.verdict.kind != Verdict::declined || entry.verdict.taken)
      attempted.insert(family_of(entry.name));
  }
  std::set<std::string> whole;
  std::map<std::string, std::string> types;
  for (const Entry& entry : entries_) {
    if (entry.verdict.kind != Verdict::declined) continue;
    if (const std::string graph = graph_of(entry.name); attempted.contains(family_of(graph))) {
      const char* label = entry.verdict.taken ? "declined in part: " : "declined: ";
      types[label + graph] += " " + entry.name.substr(graph.size() + 1);
    } else {
      whole.insert(family_of(graph));
    }
  }
  if (!whole.empty()) {
    out_ << "declined: all of";
    for (const std::string& family : whole) out_ << ' ' << family;
    out_ << '\n';
  }
  for (const auto& [line, list] : types) out_ << line << " for" << list << '\n';
}

void Report::write_junit(const Counts& counts) {
  int failures = counts.failed;
  if (counts.taken == 0 && failures == 0) {
    entries_.push_back(
        {"device/claim", {Verdict::wrong, false, "it took no case"}, command_for(options_)});
    ++failures;
  }
  double seconds = 0;
  for (const Entry& entry : entries_) seconds += entry.seconds;
  const std::string device = xml(options_.device);
  junit_ << std::fixed << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
         << "<testsuite name=\"" << device << "\" tests=\"" << entries_.size() << "\" failures=\""
         << failures << "\" errors=\"" << counts.not_run << "\" skipped=\"" << counts.declined
         << "\" time=\"" << seconds << "\">\n";
  for (const auto& [name, verdict, rerun, time] : entries_) {
    junit_ << "  <testcase classname=\"" << device << '.' << family_of(name) << "\" name=\"" << name
           << "\" time=\"" << time << "\">";
    const char* element = verdict.kind == Verdict::wrong      ? "failure"
                          : verdict.kind == Verdict::declined ? "skipped"
                                                              : "error";
    if (verdict.kind != Verdict::passed) {
      junit_ << '<' << element << " message=\"" << xml(verdict.why) << "\">" << xml(rerun) << "</"
             << element << '>';
    }
    junit_ << "</testcase>\n";
  }
  junit_ << "</testsuite>\n</testsuites>\n";
  junit_.close();
  check_junit();
}

void Report::check_junit() const {
  if (junit_) return;
  throw Error(ErrorCode::unavailable,
              base::str("cannot write ", options_.junit, ": ", std::strerror(errno)));
}

}  // namespace plait::conform
