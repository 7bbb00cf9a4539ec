#include "net/room.h"

namespace nybble::net {

std::optional<Failure> Room::note_program(int64_t process, uint64_t program,
                                          std::string_view name) {
  if (claim && claim->program == program) return {};
  Claim second{process, program, plain_text(name, kLongestName)};
  if (!claim) {
    claim = std::move(second);
    return {};
  }
  Claim first = *claim;
  if (first.process > second.process) std::swap(first, second);
  const std::string names = first.name == second.name
                                ? fmt::format("both are named {}", first.name)
                                : fmt::format("{} and {}", first.name, second.name);
  return Failure{ErrorCode::FailedPrecondition,
                 fmt::format("processes {} and {} run different programs: {}", first.process,
                             second.process, names)};
}

Arrival* Room::begin_piece(const Header& header) {
  const Stream stream{header.sender, header.tag};
  Arrival* whole = arrival(stream, header.index);
  if (whole == nullptr) {
    const int64_t pieces = piece_count(header.bytes);
    Arrival fresh{Memory::allocate(header.bytes), std::vector<bool>(pieces), pieces};
    whole = &(arrivals[{stream, header.index}] = std::move(fresh));
  }
  if (whole->bytes.size() != header.bytes || whole->has_begun[header.piece]) return nullptr;
  whole->has_begun[header.piece] = true;
  return whole;
}

Arrival* Room::arrival(const Stream& stream, uint64_t index) {
  const auto found = arrivals.find({stream, index});
  return found != arrivals.end() ? &found->second : nullptr;
}

}  // namespace nybble::net
