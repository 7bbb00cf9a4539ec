#include "net/rooms.h"

namespace nybble::net {
namespace {

// Whoever comes to an older one still fails, on hearing that the others have passed it.
constexpr size_t kRememberedFailures = 1024;

}  // namespace

Room* Rooms::find(MeetingId id) const {
  const auto found = open_.find(id);
  return found != open_.end() ? found->second.get() : nullptr;
}

Room* Rooms::find_or_open(MeetingId id) {
  if (Room* room = find(id)) return room;
  if (is_reached(id) || failures_.contains(id)) return nullptr;
  return open_.emplace(id, std::make_shared<Room>(id)).first->second.get();
}

std::shared_ptr<Room> Rooms::enter(MeetingId id) {
  if (is_reached(id))
    internal_error("meeting {} of series {} is out of order", id.number, id.series);
  std::shared_ptr<Room> room;
  if (find_or_open(id) != nullptr) {
    room = open_.at(id);
  } else {
    room = std::make_shared<Room>(id);
    room->failure = failures_.at(id);
    last_failure_ = room->failure->reason;
  }

  const auto [latest, is_first] = latest_entered_.try_emplace(id.series, 0);
  const auto skipped =
      is_first ? open_.lower_bound({id.series, 0}) : open_.upper_bound({id.series, latest->second});
  open_.erase(skipped, open_.lower_bound(id));
  latest->second = id.number;
  return room;
}

void Rooms::close(Room& room) {
  const auto closed = open_.extract(room.id);
  room.arrivals.clear();
  if (room.is_entered()) last_failure_ = room.failure ? room.failure->reason : "";
  if (!room.failure || !failures_.emplace(room.id, *room.failure).second) return;
  failures_in_order_.push_back(room.id);
  if (failures_in_order_.size() <= kRememberedFailures) return;
  failures_.erase(failures_in_order_.front());
  failures_in_order_.pop_front();
}

bool Rooms::is_reached(MeetingId id) const {
  const auto latest = latest_entered_.find(id.series);
  return latest != latest_entered_.end() && id.number <= latest->second;
}

const Failure* Rooms::failure_of(MeetingId id) const {
  const auto found = failures_.find(id);
  return found != failures_.end() ? &found->second : nullptr;
}

}  // namespace nybble::net
