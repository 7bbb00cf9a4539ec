// The meetings that are open or yet to come, and a little about those that are over.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "net/room.h"

namespace nybble::net {

class Rooms {
 public:
  // Null if the meeting is over, has failed, or has not been heard of.
  Room* find(MeetingId id) const;
  // For a message, which may be early. Null if the meeting is over or has failed.
  Room* find_or_open(MeetingId id);
  // This process comes to the meeting, and so will never come to an earlier one that it skipped.
  std::shared_ptr<Room> enter(MeetingId id);
  // Remembers its failure, if any. A room that nobody has entered is destroyed.
  void close(Room& room);

  bool is_reached(MeetingId id) const;
  // Only the latest are remembered.
  const Failure* failure_of(MeetingId id) const;
  // Empty if the last meeting that this process was in went well.
  const std::string& last_failure() const { return last_failure_; }
  const std::map<MeetingId, std::shared_ptr<Room>>& open() const { return open_; }

 private:
  std::map<MeetingId, std::shared_ptr<Room>> open_;
  std::map<uint64_t, uint64_t> latest_entered_;  // For each series.
  std::map<MeetingId, Failure> failures_;
  std::deque<MeetingId> failures_in_order_;
  std::string last_failure_;
};

}  // namespace nybble::net
