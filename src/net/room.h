// What this process knows of one meeting. Messages may open the room before the process comes.
#pragma once

#include <condition_variable>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/memory.h"
#include "net/message.h"

namespace nybble::net {

struct Failure {
  ErrorCode code;
  std::string reason;    // It reads the same in every process.
  bool is_told = false;  // To all the members, by this process or another.
};

// The program that a process runs in a meeting.
struct Claim {
  int64_t process;
  uint64_t program;
  std::string name;
};

// One message, whose pieces may come in any order.
struct Arrival {
  Memory bytes;
  std::vector<bool> has_begun;
  int64_t missing_pieces = 0;
};

struct Stream {
  int64_t process;
  Tag tag;

  auto operator<=>(const Stream&) const = default;
};

struct Room {
  explicit Room(MeetingId id) : id(id) {}

  bool is_entered() const { return !members.empty(); }

  // The failure, if another process runs another program.
  std::optional<Failure> note_program(int64_t process, uint64_t program, std::string_view name);
  // Null if the piece does not fit the others. Fails with ResourceExhausted.
  Arrival* begin_piece(const Header& header);
  // Null unless a piece of it has begun.
  Arrival* arrival(const Stream& stream, uint64_t index);

  MeetingId id;
  std::vector<int64_t> members;
  std::optional<Claim> claim;  // The first, with which all agree.
  std::optional<Failure> failure;

  std::map<Stream, uint64_t> sent_count;
  std::map<Stream, uint64_t> taken_count;
  std::map<std::pair<Stream, uint64_t>, Arrival> arrivals;
  std::map<int64_t, int64_t> held_pieces;  // For each process that has any yet to leave.
  uint64_t moved_pieces = 0;

  std::condition_variable changed;
};

}  // namespace nybble::net
