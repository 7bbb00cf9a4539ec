#include "pjrt/xspace.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <protozero/pbf_writer.hpp>

namespace nybble::pjrt {
namespace {

using protozero::pbf_writer;
using Clock = Timeline::Clock;

enum SpaceField { kPlanes = 1 };
enum PlaneField { kPlaneName = 2, kLines = 3, kEventMetadata = 4, kStatMetadata = 5 };
enum LineField { kLineId = 1, kLineName = 2, kTimestamp = 3, kEvents = 4 };
enum EventField { kMetadataId = 1, kOffset = 2, kDuration = 3, kStats = 4 };
enum StatField { kStatId = 1, kInteger = 4, kReference = 7 };
enum MetadataField { kId = 1, kName = 2 };
enum MapField { kKey = 1, kValue = 2 };

// A host drops the whole profile over one string that is not UTF-8.
std::string valid_text(const std::string& text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

// Events and their statistics refer to their texts by number.
class Names {
 public:
  int64_t id_of(const std::string& name) {
    return ids_.emplace(name, std::ssize(ids_) + 1).first->second;
  }

  void write(pbf_writer& plane, PlaneField field) const {
    for (const auto& [name, id] : ids_) {
      pbf_writer entry(plane, field);
      entry.add_int64(kKey, id);
      pbf_writer metadata(entry, kValue);
      metadata.add_int64(kId, id);
      metadata.add_string(kName, valid_text(name));
    }
  }

 private:
  std::map<std::string, int64_t> ids_;
};

int64_t nanoseconds(Clock::duration time) { return std::chrono::nanoseconds(time).count(); }

class Plane {
 public:
  explicit Plane(pbf_writer& space) : plane_(space, kPlanes) {
    plane_.add_string(kPlaneName, "/host:CPU");
  }

  void add_line(int id, const Timeline::Thread& thread) {
    const Clock::time_point first =
        std::ranges::min(thread.events, {}, &Timeline::Event::start).start;
    pbf_writer line(plane_, kLines);
    line.add_int64(kLineId, id);
    line.add_string(kLineName, valid_text(thread.name + "/" + std::to_string(id)));
    line.add_int64(kTimestamp, nanoseconds(first.time_since_epoch() + to_wall_clock_));
    for (const Timeline::Event& given : thread.events) {
      pbf_writer event(line, kEvents);
      event.add_int64(kMetadataId, events_.id_of(given.label->name));
      event.add_int64(kOffset, nanoseconds(given.start - first) * 1000);
      event.add_int64(kDuration, nanoseconds(given.duration) * 1000);
      add_stats(event, *given.label);
    }
  }

  void finish() {
    events_.write(plane_, kEventMetadata);
    stats_.write(plane_, kStatMetadata);
  }

 private:
  void add_stats(pbf_writer& event, const Label& label) {
    const auto add = [&](const std::string& name, StatField field, int64_t value) {
      pbf_writer stat(event, kStats);
      stat.add_int64(kStatId, stats_.id_of(name));
      stat.add_int64(field, value);
    };
    if (!label.source.empty()) add("source", kReference, stats_.id_of(label.source));
    // Viewers hide the statistics that are named flops and bytes_accessed.
    if (label.flops > 0) add("operations", kInteger, label.flops);
    if (label.bytes > 0) add("bytes", kInteger, label.bytes);
  }

  pbf_writer plane_;
  Names events_;
  Names stats_;
  Clock::duration to_wall_clock_ =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
};

}  // namespace

std::string to_xspace(const Timeline& timeline) {
  std::string bytes;
  if (timeline.event_count == 0) return bytes;
  pbf_writer space(bytes);
  {
    Plane plane(space);
    for (const auto& [id, thread] : timeline.threads) {
      if (!thread.events.empty()) plane.add_line(id, thread);
    }
    plane.finish();
  }
  return bytes;
}

}  // namespace nybble::pjrt
