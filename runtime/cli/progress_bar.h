#pragma once

#include <cstdint>
#include <ostream>
#include <string>

namespace plait::cli {

/// Shows downloads, one after another. On a terminal each is a bar that is redrawn in place; in a
/// log it is one line.
class ProgressBar {
 public:
  /// `columns` is the terminal's width, or 0 where `out` is no terminal.
  ProgressBar(std::ostream& out, int columns) : out_(out), columns_(columns) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { end_line(); }

  /// `total` is 0 where the size is unknown.
  void update(const std::string& file, std::int64_t done, std::int64_t total);

 private:
  void end_line();

  std::ostream& out_;
  int columns_;
  std::string file_;
  std::string line_;  ///< What the terminal's current line shows.
};

/// The width of the terminal that standard error goes to, or 0 if it goes elsewhere.
int error_terminal_columns();

}  // namespace plait::cli
