#include "runtime/cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/cli/text.h"

namespace plait::cli {
namespace {

std::string progress_text(std::int64_t done, std::int64_t total) {
  constexpr std::int64_t kWidth = 24;
  if (total <= 0) return size_text(done);
  done = std::min(done, total);
  std::string bar(done * kWidth / total, '#');
  bar.resize(kWidth, '.');
  return "[" + bar + "] " + std::to_string(done * 100 / total) + "% of " + size_text(total);
}

}  // namespace

void ProgressBar::update(const std::string& file, std::int64_t done, std::int64_t total) {
  if (file != file_) {
    end_line();
    file_ = file;
    if (columns_ == 0) {
      out_ << "downloading " << file << (total > 0 ? " (" + size_text(total) + ")" : "") << '\n';
    }
  }
  if (columns_ == 0) return;

  // A line that wrapped could not be drawn over.
  const std::string line = (progress_text(done, total) + "  " + file).substr(0, columns_ - 1);
  if (line == line_) return;
  line_ = line;
  out_ << "\r" + line + "\x1b[K" << std::flush;
}

void ProgressBar::end_line() {
  if (!line_.empty()) out_ << '\n';
  line_.clear();
}

int error_terminal_columns() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace plait::cli
