#include "base/os/isolation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <memory>
#include <thread>

#include "base/error.h"

namespace nybble {
namespace {

// Shared with the child. Unlike a pipe it needs no reader, and survives a plugin's own children.
struct Report {
  bool finished;
  Outcome::Kind kind;
  char step[128];
  size_t size;
  char text[1 << 20];
};

Report* child_report = nullptr;

[[noreturn]] void be_child(Report& report, FunctionRef<std::string()> work, int output) {
  child_report = &report;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  std::string text;
  try {
    text = work();
    report.kind = Outcome::Returned;
  } catch (const std::exception& error) {
    text = error.what();
    report.kind = Outcome::Threw;
  }
  report.size = text.copy(report.text, sizeof(report.text));
  report.finished = true;
  _exit(0);
}

// A plugin that aborts usually says why first.
std::string last_words(int output) {
  std::string text(4096, '\0');
  const off_t size = lseek(output, 0, SEEK_END);
  const off_t start = std::max<off_t>(size - static_cast<off_t>(text.size()), 0);
  text.resize(std::max<ssize_t>(pread(output, text.data(), text.size(), start), 0));
  text.resize(std::min(text.find("*** Check failure stack trace"), text.size()));
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return text.empty() ? "" : "; it last printed: " + text.substr(text.rfind('\n') + 1);
}

}  // namespace

Outcome run_isolated(FunctionRef<std::string()> work, int seconds) {
  void* shared =
      mmap(nullptr, sizeof(Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const int output = memfd_create("plugin output", MFD_CLOEXEC);
  std::fflush(nullptr);
  const pid_t child = shared == MAP_FAILED || output < 0 ? -1 : fork();
  if (child < 0) {
    fail(ErrorCode::ResourceExhausted, "cannot start a process: {}", std::strerror(errno));
  }
  Report& report = *static_cast<Report*>(shared);
  if (child == 0) be_child(report, work, output);

  // The parent keeps the time, since a plugin may block or catch the child's signals.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  int status = 0;
  bool hung = false;
  while (waitpid(child, &status, hung ? 0 : WNOHANG) == 0) {
    hung = std::chrono::steady_clock::now() > deadline;
    if (hung) kill(child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  Outcome outcome{Outcome::Crashed};
  if (report.finished) {
    outcome = {report.kind, std::string(report.text, std::min(report.size, sizeof(report.text)))};
  } else {
    const std::string how = hung ? fmt::format("gave no answer in {} s", seconds)
                            : WIFSIGNALED(status)
                                ? fmt::format("crashed ({})", strsignal(WTERMSIG(status)))
                                : fmt::format("exited with status {}", WEXITSTATUS(status));
    const std::string_view step(report.step, strnlen(report.step, sizeof(report.step)));
    outcome.text = fmt::format("the plugin {} in {}{}", how, step.empty() ? "loading" : step,
                               last_words(output));
  }
  close(output);
  munmap(shared, sizeof(Report));
  return outcome;
}

void note_step(std::string_view step) {
  if (child_report == nullptr) return;
  child_report->step[step.copy(child_report->step, sizeof(child_report->step) - 1)] = '\0';
}

}  // namespace nybble
