#include "runtime/conform/conform.h"

#include <algorithm>
#include <set>
#include <span>
#include <sstream>

#include "base/fault.h"
#include "plait/error.h"
#include "runtime/conform/judge.h"
#include "runtime/conform/report.h"
#include "runtime/conform/worker.h"

namespace plait::conform {
namespace {

/// Each costs the whole timeout, and a device that hangs once tends to hang in every case.
constexpr int kMostHangs = 3;

/// The first character of a worker's message.
enum Tag : char { kStep = 's', kOpened = 'o', kRefused = 'r', kVerdict = 'v' };

Cases select(const Options& options) {
  const Cases all = all_cases();
  std::vector<bool> matches(all.size());
  std::istringstream texts(options.filter + ",");
  for (std::string text; std::getline(texts, text, ',');) {
    const bool is_name = std::ranges::count(all, text, &Case::name) > 0;
    bool found = false;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (is_name ? all[i].name == text : all[i].name.find(text) != std::string::npos)
        found = matches[i] = true;
    }
    if (!found || (text.empty() && !options.filter.empty())) {
      throw Error(ErrorCode::invalid_argument,
                  base::str("the filter's '", text,
                            "' names no case; names look like 'add/broadcast/f32'"));
    }
  }
  Cases cases;
  int count = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (matches[i] && count++ % options.parts == options.part - 1) cases.push_back(all[i]);
  }
  return cases;
}

/// The worker's side. It stops at a wrong case, which may have damaged the process or the device.
void judge_all(const Options& options, std::span<const Case> cases, const Worker::Send& send) {
  const Announce announce = [&](const std::string& step) { send(char{kStep} + step); };
  std::optional<Judge> judge;
  try {
    judge.emplace(options.device, announce);
  } catch (const Error& error) {
    return send(std::string{kRefused, static_cast<char>(error.code())} + error.what());
  }
  send({kOpened});
  std::set<std::string> graphs;
  for (const Case& c : cases) {
    const auto [kind, taken, why] =
        judge->judge(c, options.seed, !graphs.contains(graph_of(c.name)));
    if (kind == Verdict::passed) graphs.insert(graph_of(c.name));
    send(std::string{kVerdict, static_cast<char>(kind), static_cast<char>(taken)} + why);
    if (kind == Verdict::wrong) return;
  }
}

class Suite {
 public:
  Suite(const Options& options, std::ostream& out)
      : options_(options), cases_(select(options)), left_(cases_), report_(options, out) {}

  Counts run() {
    bool opens = true;
    do {
      opens = run_worker();
    } while (opens && !left_.empty() && hangs_ < kMostHangs);
    const std::string why =
        opens ? base::str("the device hung ", hangs_, " times") : "the device did not open";
    for (const Case& c : left_) report_.add(c.name, {Verdict::not_run, false, why});
    return report_.finish();
  }

 private:
  /// Takes cases off `left_` up to the first that is wrong. Returns whether the device opened.
  bool run_worker() {
    Worker worker([this](const Worker::Send& send) { judge_all(options_, left_, send); },
                  options_.timeout, cases_.size() == 1);
    bool opened = false;
    std::string step = "on opening the device";
    while (const std::optional<std::string> message = worker.receive()) {
      const std::string_view rest = std::string_view(*message).substr(1);
      if (message->front() == kStep) {
        step = rest;
      } else if (message->front() == kRefused) {
        const std::string cause(rest.substr(1));
        if (left_.size() == cases_.size()) throw Error(static_cast<ErrorCode>(rest[0]), cause);
        report_.add_device_failure("open", base::str(step, ": ", cause));
        return false;
      } else if (message->front() == kOpened) {
        opened = true;
      } else {
        const auto kind = static_cast<Verdict::Kind>(rest[0]);
        conclude({kind, rest[1] != 0, std::string(rest.substr(2))});
        if (kind == Verdict::wrong) return true;
      }
    }
    if (opened && left_.empty() && worker.ended_well()) return true;
    hangs_ += worker.hung() ? 1 : 0;
    if (!opened) {
      report_.add_device_failure("open", base::str(step, ": ", worker.fate()));
    } else if (left_.empty()) {
      report_.add_device_failure("close", "on closing the device: " + worker.fate());
    } else {
      conclude({Verdict::wrong, true, base::str(step, ": ", worker.fate())});
    }
    return opened;
  }

  void conclude(const Verdict& verdict) {
    report_.add(left_.front().name, verdict);
    left_ = left_.subspan(1);
  }

  const Options& options_;
  const Cases cases_;
  std::span<const Case> left_;
  Report report_;
  int hangs_ = 0;
};

}  // namespace

Counts run(const Options& options, std::ostream& out) {
  if (options.device == "auto" || options.device.find(',') != std::string::npos) {
    throw Error(ErrorCode::invalid_argument,
                "name one device to check, not '" + options.device + "'");
  }
  return Suite(options, out).run();
}

}  // namespace plait::conform
