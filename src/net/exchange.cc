// What the members of a meeting call.
#include "net/exchange.h"

#include <algorithm>

namespace nybble::net {
namespace {

void throw_if_failed(const Room& room) {
  if (room.failure) throw Error(room.failure->code, room.failure->reason);
}

}  // namespace

std::shared_ptr<Exchange> Exchange::open(int64_t process, Roster& roster, Timeouts timeouts) {
  auto exchange = std::make_shared<Exchange>(process, roster, timeouts);
  exchange->pump_.start(exchange);
  return exchange;
}

Exchange::Exchange(int64_t process, Roster& roster, Timeouts timeouts)
    : timeouts_(timeouts),
      post_(process, roster, *this),
      pump_(post_.wire(), [this](Lock& lock) { return step(lock); }) {}

std::shared_ptr<Room> Exchange::enter(const Agenda& agenda) {
  const std::span members = agenda.processes;
  if (!std::ranges::is_sorted(members) || !std::ranges::binary_search(members, post_.process()) ||
      members.front() < 0 || members.back() >= post_.processes())
    internal_error("a meeting's processes are out of order or range, or lack this one");

  Lock lock = pump_.lock();
  if (is_closing_) fail(ErrorCode::Unavailable, "process {} has left the job", post_.process());
  std::shared_ptr<Room> room = rooms_.enter({agenda.series, agenda.number});
  room->members.assign(members.begin(), members.end());
  if (auto failure = room->note_program(post_.process(), agenda.program, agenda.name))
    fail_room(*room, *failure);
  if (room->failure) {
    tell_members(*room);
    pump_.drive(lock);
  }
  return room;
}

void Exchange::send(Room& room, int64_t process, const Tag& tag, const Memory& bytes) {
  Lock lock = pump_.lock();
  check_usable(room, process);
  Header header{.kind = Kind::Data,
                .meeting = room.id,
                .program = room.claim->program,
                .tag = tag,
                .index = room.sent_count[{process, tag}]++,
                .bytes = bytes.size()};
  for (; header.piece < piece_count(header.bytes); ++header.piece) {
    ++room.held_pieces[process];
    post_.send(process, header, room.claim->name,
               bytes.slice(header.piece * kPieceBytes, piece_bytes(header.bytes, header.piece)));
  }
  pump_.drive(lock);
}

Memory Exchange::receive(Room& room, int64_t process, const Tag& tag, int64_t bytes,
                         Patience patience) {
  Lock lock = pump_.lock();
  check_usable(room, process);
  const Stream stream{process, tag};
  uint64_t& next = room.taken_count[stream];
  const auto is_here = [&] {
    const Arrival* arrival = room.arrival(stream, next);
    return arrival != nullptr && arrival->missing_pieces == 0;
  };
  await(lock, {.room = room, .process = process, .is_sending = false}, is_here, patience);
  throw_if_failed(room);

  Memory memory = std::move(room.arrivals.extract({stream, next++}).mapped().bytes);
  if (memory.size() == bytes) return memory;
  fail_room(room, {ErrorCode::FailedPrecondition,
                   fmt::format("process {} sent {} bytes in {}, where process {} expects {}",
                               process, memory.size(), room.claim->name, post_.process(), bytes)});
  pump_.drive(lock);
  throw Error(room.failure->code, room.failure->reason);
}

void Exchange::finish(Room& room, Patience patience) {
  Lock lock = pump_.lock();
  while (!room.failure && !room.held_pieces.empty()) {
    const int64_t process = room.held_pieces.begin()->first;
    const auto has_left = [&] { return !room.held_pieces.contains(process); };
    await(lock, {.room = room, .process = process, .is_sending = true}, has_left, patience);
  }
  throw_if_failed(room);
  rooms_.close(room);
}

void Exchange::abandon(Room& room, std::string_view reason) {
  Lock lock = pump_.lock();
  if (rooms_.find(room.id) == nullptr) return;
  abandon_locked(room, reason);
  pump_.drive(lock);
}

void Exchange::close() {
  Lock lock = pump_.lock();
  if (std::exchange(is_closing_, true)) return;
  try {
    for (const auto& [id, room] : std::map(rooms_.open())) {
      if (room->is_entered()) abandon_locked(*room, "it is exiting");
    }
    await_confirmations(lock);
    say_goodbye(lock);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they will find us gone.
  }
  pump_.stop(lock);
  post_.close();
}

void Exchange::check_usable(const Room& room, int64_t process) const {
  throw_if_failed(room);
  if (rooms_.find(room.id) == nullptr) internal_error("the meeting is finished");
  if (process == post_.process() || !std::ranges::binary_search(room.members, process))
    internal_error("process {} is no other member of the meeting", process);
}

// It destroys a room that is not entered.
void Exchange::fail_room(Room& room, Failure failure) {
  if (room.failure) return;
  failure.reason = plain_text(failure.reason, kLongestText);
  room.failure = std::move(failure);
  room.changed.notify_all();
  if (room.is_entered()) tell_members(room);
  rooms_.close(room);
}

void Exchange::tell_members(Room& room) {
  if (std::exchange(room.failure->is_told, true)) return;
  for (const int64_t member : room.members) {
    if (member != post_.process()) tell(member, room.id, *room.failure);
  }
}

void Exchange::tell(int64_t process, MeetingId meeting, const Failure& failure) {
  if (!post_.peer(process).loss.empty()) return;
  post_.send(process,
             {.kind = Kind::Failure, .meeting = meeting, .code = static_cast<int>(failure.code)},
             failure.reason);
}

void Exchange::abandon_locked(Room& room, std::string_view reason) {
  fail_room(room, {ErrorCode::Aborted, fmt::format("process {} abandoned {}: {}", post_.process(),
                                                   room.claim->name, reason)});
}

}  // namespace nybble::net
