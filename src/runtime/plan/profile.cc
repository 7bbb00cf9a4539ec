#include "runtime/plan/profile.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/fork.h"
#include "base/os/threads.h"
#include "base/timeline.h"

namespace nybble::runtime {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

std::string quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void write_table(const Timeline& timeline, std::ostream& out) {
  std::vector<std::pair<const Label*, Timeline::Total>> rows(timeline.totals.begin(),
                                                             timeline.totals.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.own; });
  out << "  total ms     calls    us each   GFLOP/s      GB/s  task and source\n";
  for (const auto& [label, total] : rows) {
    const double all = Microseconds(total.own).count();
    const double each = all / static_cast<double>(total.calls);
    const auto rate = [&](int64_t amount) {
      return amount > 0 && each > 0 ? fmt::format("{:.1f}", amount / each / 1000) : "-";
    };
    const bool is_known = !label->is_estimated;
    out << fmt::format("{:10.3f} {:>9} {:>10} {:>9} {:>9}  {}  {}\n", all / 1000,
                       is_known ? std::to_string(total.calls) : "-",
                       is_known ? fmt::format("{:.2f}", each) : "-", rate(label->flops),
                       rate(label->bytes), quoted(label->name), quoted(label->source));
  }
  out.flush();
}

void write_trace(const Timeline& timeline, std::ostream& out) {
  std::string_view separator = "\n";
  out << "[";
  for (const auto& [id, thread] : timeline.threads) {
    for (const Timeline::Event& event : thread.events) {
      out << fmt::format(
          R"({}{{"name":{},"ph":"X","ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{},"args":{{"source":{}}}}})",
          std::exchange(separator, ",\n"), quoted(event.label->name),
          Microseconds(event.start.time_since_epoch()).count(),
          Microseconds(event.duration).count(), os::process_id(), id, quoted(event.label->source));
    }
  }
  out << "\n]" << std::flush;
}

struct Profile {
  std::ofstream table;
  std::ofstream trace;
  Recording recording;
};

}  // namespace

void start_profile(const std::string& folder) {
  // Never destroyed: other threads may still run while the process exits.
  static auto* const mutex = new ForkSafeMutex;
  static Profile* profile = nullptr;
  const std::scoped_lock lock(*mutex);
  if (profile != nullptr) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::ofstream table(folder + "/profile.txt");
  std::ofstream trace(folder + "/trace.json");
  require(table.is_open() && trace.is_open(), "NYBBLE_PROFILE: cannot write to the folder {}",
          folder);
  profile = new Profile{std::move(table), std::move(trace)};
  std::atexit([] {
    const Timeline& timeline = profile->recording.stop();
    write_table(timeline, profile->table);
    write_trace(timeline, profile->trace);
  });
}

}  // namespace nybble::runtime
