#include "runtime/plan/profile.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/os/fork.h"
#include "base/os/threads.h"
#include "schedule/schedule.h"

namespace nybble::runtime {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

// The trace keeps the first events; the table counts all.
constexpr size_t kMaxEvents = 1'000'000;

std::string quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

class Profile {
 public:
  void start(const std::string& folder) {
    const std::scoped_lock lock(mutex_);
    if (table_.is_open()) return;
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    trace_.open(folder + "/trace.json");
    table_.open(folder + "/profile.txt");
    require(table_.is_open() && trace_.is_open(), "NYBBLE_PROFILE: cannot write to the folder {}",
            folder);
    std::atexit([] { instance().write(); });
  }

  void record(std::string name, std::string source, Microseconds start, Microseconds total,
              Microseconds own) try {
    const std::scoped_lock lock(mutex_);
    const auto row = rows_.try_emplace({std::move(name), std::move(source)}).first;
    ++row->second.calls;
    row->second.own += own;
    if (events_.size() < kMaxEvents)
      events_.push_back({&row->first, start, total, os::thread_id()});
  } catch (const std::bad_alloc&) {
    return;  // A destructor calls this, and the program matters more than its profile.
  }

  // Never destroyed: other threads may still run while the process exits.
  static Profile& instance() {
    static auto* const profile = new Profile;
    return *profile;
  }

 private:
  using Label = std::pair<std::string, std::string>;
  struct Row {
    int64_t calls = 0;
    Microseconds own{};
  };
  struct Event {
    const Label* label;
    Microseconds start;
    Microseconds duration;
    pid_t thread;
  };

  void write() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::pair<Label, Row>> rows(rows_.begin(), rows_.end());
    std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.own; });
    table_ << "  total ms     calls    us each  task and source\n";
    for (const auto& [label, row] : rows) {
      table_ << fmt::format("{:10.3f} {:9} {:10.2f}  {}  {}\n", row.own.count() / 1000, row.calls,
                            row.own.count() / static_cast<double>(row.calls), quoted(label.first),
                            quoted(label.second));
    }
    table_.flush();

    trace_ << "[";
    for (const Event& event : events_) {
      trace_ << fmt::format(
          R"({}{{"name":{},"ph":"X","ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{},"args":{{"source":{}}}}})",
          &event == events_.data() ? "\n" : ",\n", quoted(event.label->first), event.start.count(),
          event.duration.count(), os::process_id(), event.thread, quoted(event.label->second));
    }
    trace_ << "\n]" << std::flush;
  }

  ForkSafeMutex mutex_;
  std::ofstream table_;
  std::ofstream trace_;
  std::map<Label, Row> rows_;
  std::vector<Event> events_;
};

thread_local ProfiledSpan* innermost_span = nullptr;

}  // namespace

void start_profile(const std::string& folder) { Profile::instance().start(folder); }

ProfiledSpan::ProfiledSpan(std::string name)
    : name_(std::move(name)), parent_(std::exchange(innermost_span, this)), start_(Clock::now()) {}

ProfiledSpan::ProfiledSpan(const schedule::ScheduledTask& task) : ProfiledSpan(std::string()) {
  name_ = schedule::name_of(task);
  if (!task.outputs.empty()) name_ += " " + to_string(task.outputs[0].shape());
  if (task.node->location) source_ = *task.node->location;
  start_ = Clock::now();
}

ProfiledSpan::~ProfiledSpan() {
  const Clock::duration total = Clock::now() - start_;
  Profile::instance().record(std::move(name_), std::move(source_), start_.time_since_epoch(), total,
                             total - in_children_);
  innermost_span = parent_;
  if (parent_ != nullptr) parent_->in_children_ += Clock::now() - created_;
}

}  // namespace nybble::runtime
