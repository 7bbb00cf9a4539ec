// What processes say to each other: a header, then some text, and for Data a body.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "net/job.h"
#include "net/secret.h"

namespace nybble::net {

// Raise it with any change to messages, or to what is left in the store.
constexpr int kProtocolVersion = 1;

// A head must fit the smallest packet of any fabric, which is 1 KiB.
constexpr size_t kLongestText = 700;
constexpr size_t kLongestName = 80;
// Data goes in pieces, so that a long transfer is not taken for silence.
constexpr int64_t kPieceBytes = 16 << 20;
constexpr int64_t kLargestData = int64_t{1} << 48;

// The culprit, where processes wait for each other.
constexpr int64_t kCircle = -1;

enum class Kind : int64_t {
  Data,     // A piece. The text is the program's name.
  Probe,    // "I wait for you in this meeting." The text is the program's name.
  Answer,   // To a probe, with the culprit.
  Passed,   // To a probe: "I have finished it, or skipped it." The text is as for Goodbye.
  Failure,  // Of the meeting. The text is the reason.
  Query,    // "What have you had?"
  Receipt,
  Dismissal,  // "I have given you up."
  Goodbye,    // The text is the reason, if the sender's last meeting failed.
};

struct MeetingId {
  uint64_t series;
  uint64_t number;

  auto operator<=>(const MeetingId&) const = default;
};

struct Header {
  Secret secret;
  Kind kind;
  int64_t sender;
  // Of the Data and Failure between these two: how many the sender has sent, and has had whole.
  uint64_t sent;
  uint64_t received;

  MeetingId meeting;
  uint64_t program;

  Tag tag;
  uint64_t index;  // Among the messages with that tag.
  int64_t bytes;   // Of all its pieces.
  int64_t piece;

  int64_t culprit;  // Who holds the sender up: itself, if it waits for nobody.
  int64_t code;     // An ErrorCode.
};

struct Message {
  Header header;
  std::string_view text;
};

inline int64_t piece_count(int64_t bytes) {
  return std::max<int64_t>(1, (bytes + kPieceBytes - 1) / kPieceBytes);
}
inline int64_t piece_bytes(int64_t bytes, int64_t piece) {
  return std::min(kPieceBytes, bytes - piece * kPieceBytes);
}

std::string write_head(const Header& header, std::string_view text);
// Nothing if it lacks the secret or is malformed.
std::optional<Message> read_head(std::string_view head, size_t body_bytes, const Secret& secret,
                                 int64_t processes);

// Printable ASCII, of that length at most.
std::string plain_text(std::string_view text, size_t longest);
// What a process did, after the failure that made it, if any. The first cause stays in front.
std::string after_failure(std::string_view failure, const std::string& event);

}  // namespace nybble::net
