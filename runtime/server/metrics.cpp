#include "runtime/server/reports.h"

namespace plait::server {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = base::str(name, "=\"");
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

/// Writes one family of samples after another.
class Page {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text_ += base::str("# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
  }

  template <class Number>
  void sample(const std::string& labels, Number value, std::string_view suffix = "") {
    text_ += base::str(name_, suffix, labels.empty() ? "" : '{' + labels + '}', " ", value, "\n");
  }

  void histogram(const std::string& labels, const Statistics::Histogram& histogram) {
    std::uint64_t count = 0;
    for (std::size_t i = 0; i <= histogram.bounds.size(); ++i) {
      const std::string bound =
          i < histogram.bounds.size() ? base::str(histogram.bounds[i]) : "+Inf";
      sample(labels + ',' + label("le", bound), count += histogram.counts[i], "_bucket");
    }
    sample(labels, histogram.sum, "_sum");
    sample(labels, count, "_count");
  }

  const std::string& text() const { return text_; }

 private:
  std::string_view name_;
  std::string text_;
};

struct Subject {
  std::shared_ptr<const Version> version;
  std::string labels;
  Statistics::Totals totals;
};

std::string status_label(std::size_t status) {
  return label("status", codes_of(static_cast<Status>(status)).name);
}

void add_memory(Page& page, const Service& service) {
  std::vector<std::pair<std::string, core::MemoryUse>> budgets;
  const auto add = [&](const auto& processes, std::string_view kind) {
    for (std::size_t i = 0; i < processes.size(); ++i) {
      const std::string process = kind.empty() ? "" : ',' + label(kind, base::str(i));
      for (const core::MemoryUse& use : processes[i])
        budgets.emplace_back(label("device", use.device) + process, use);
    }
  };
  add(service.executor().memory(), service.executor().workers() ? "worker" : "");
  add(service.text().memory(), "text_process");
  page.family("plait_memory_limit_bytes", "gauge", "The memory budget.");
  for (const auto& [labels, use] : budgets) page.sample(labels, use.limit);
  page.family("plait_memory_used_bytes", "gauge", "What counts against the memory budget.");
  for (const auto& [labels, use] : budgets) {
    page.sample(labels + ',' + label("use", "weights"), use.weights);
    page.sample(labels + ',' + label("use", "requests"), use.requests);
    page.sample(labels + ',' + label("use", "caches"), use.caches);
  }
}

}  // namespace

std::string metrics(const Service& service) {
  std::vector<Subject> subjects;
  for (const auto& version : service.repository().all()) {
    subjects.push_back({version,
                        label("model", version->model) + ',' + label("version", version->number),
                        version->statistics->totals()});
  }
  Page page;
  page.family("plait_requests_total", "counter", "Inference requests, by how they ended.");
  for (const auto& [version, labels, totals] : subjects) {
    for (std::size_t status = 0; status < kStatusCount; ++status) {
      const std::int64_t count = totals.by_status[status];
      if (count > 0 || status == 0) page.sample(labels + ',' + status_label(status), count);
    }
  }
  page.family("plait_refusals_total", "counter", "Calls that failed before they reached a model.");
  for (std::size_t status = 0; status < kStatusCount; ++status) {
    const std::int64_t count = service.refusals(static_cast<Status>(status));
    if (count > 0) page.sample(status_label(status), count);
  }
  page.family("plait_request_seconds", "histogram", "From a decoded request to its outputs.");
  for (const Subject& one : subjects) page.histogram(one.labels, one.totals.request_seconds);
  page.family("plait_queue_seconds", "histogram", "The wait for a stream.");
  for (const Subject& one : subjects) page.histogram(one.labels, one.totals.queue_seconds);
  page.family("plait_group_size", "histogram", "For each request, how many were woven together.");
  for (const Subject& one : subjects) page.histogram(one.labels, one.totals.group_sizes);
  page.family("plait_queue_depth", "gauge", "Requests that wait for a stream.");
  for (const Subject& one : subjects) page.sample(one.labels, one.version->queued());
  page.family("plait_requests_in_flight", "gauge", "Requests that wait or run.");
  for (const Subject& one : subjects) page.sample(one.labels, service.in_flight(*one.version));
  add_memory(page, service);
  if (const std::optional<WorkerCounts> workers = service.executor().workers()) {
    page.family("plait_workers_ready", "gauge", "Workers that can take requests.");
    page.sample("", workers->ready);
    page.family("plait_worker_restarts_total", "counter", "Workers that died or hung.");
    page.sample("", workers->replaced);
  }
  if (const std::optional<WorkerCounts> processes = service.text().processes()) {
    page.family("plait_text_processes_ready", "gauge", "Text processes that can take requests.");
    page.sample("", processes->ready);
    page.family("plait_text_process_restarts_total", "counter",
                "Text processes that died or hung.");
    page.sample("", processes->replaced);
  }
  return page.text();
}

}  // namespace plait::server
