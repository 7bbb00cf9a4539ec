#include "net/message.h"

#include <fmt/core.h>

#include <cstring>

namespace nybble::net {
namespace {

static_assert(std::has_unique_object_representations_v<Header>, "Padding would leak memory");

bool is_sound(const Header& header, size_t body_bytes, int64_t processes) {
  if (header.sender < 0 || header.sender >= processes) return false;
  if (header.kind != Kind::Data && body_bytes != 0) return false;
  switch (header.kind) {
    case Kind::Data:
      return 0 <= header.bytes && header.bytes <= kLargestData && 0 <= header.piece &&
             header.piece < piece_count(header.bytes) &&
             body_bytes == piece_bytes(header.bytes, header.piece);
    case Kind::Answer:
      return kCircle <= header.culprit && header.culprit < processes;
    case Kind::Failure:
      return static_cast<int>(ErrorCode::Cancelled) <= header.code &&
             header.code <= static_cast<int>(ErrorCode::Unauthenticated);
    case Kind::Probe:
    case Kind::Passed:
    case Kind::Query:
    case Kind::Receipt:
    case Kind::Dismissal:
    case Kind::Goodbye:
      return true;
  }
  return false;
}

}  // namespace

std::string write_head(const Header& header, std::string_view text) {
  std::string head;
  head.reserve(sizeof header + text.size());
  head.append(reinterpret_cast<const char*>(&header), sizeof header).append(text);
  return head;
}

std::optional<Message> read_head(std::string_view head, size_t body_bytes, const Secret& secret,
                                 int64_t processes) {
  if (head.size() < sizeof(Header) || head.size() > sizeof(Header) + kLongestText) return {};
  Header header{};
  std::memcpy(&header, head.data(), sizeof header);
  if (header.secret != secret || !is_sound(header, body_bytes, processes)) return {};
  return Message{header, head.substr(sizeof header)};
}

std::string plain_text(std::string_view text, size_t longest) {
  // A traceback ends with its cause.
  const size_t kept = (longest - 3) / 2;
  std::string plain = text.size() <= longest ? std::string(text)
                                             : fmt::format("{}...{}", text.substr(0, kept),
                                                           text.substr(text.size() - kept));
  for (char& letter : plain) {
    if (letter < ' ' || letter > '~') letter = letter == '\n' ? ' ' : '?';
  }
  return plain;
}

std::string after_failure(std::string_view failure, const std::string& event) {
  return failure.empty() ? event : plain_text(failure, kLongestText) + "; then " + event;
}

}  // namespace nybble::net
