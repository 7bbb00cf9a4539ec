// What the exchange does with the messages of others.
#include <algorithm>

#include "net/exchange.h"

namespace nybble::net {

bool Exchange::step(Lock& lock) {
  std::list<Parcel> delivered;
  const bool worked = post_.step(delivered);
  // What arrived is counted at once, lest a waiter find its sender gone and the data missing.
  std::erase_if(delivered, [&](Parcel& parcel) {
    if (parcel.is_incoming) count_piece(parcel);
    return parcel.is_incoming;
  });
  if (delivered.empty()) return worked;

  lock.unlock();  // Letting go of borrowed memory calls the host.
  for (Parcel& parcel : delivered) parcel.memory = {};
  pump_.relock(lock);
  for (const Parcel& parcel : delivered) count_piece(parcel);
  return true;
}

void Exchange::count_piece(const Parcel& parcel) {
  const Header& header = parcel.header;
  Room* room = rooms_.find(header.meeting);
  if (room == nullptr) return;
  if (parcel.is_incoming) {
    Arrival* arrival = room->arrival({header.sender, header.tag}, header.index);
    if (arrival == nullptr || !parcel.succeeded) return;
    --arrival->missing_pieces;
  } else {
    if (!parcel.succeeded && post_.peer(parcel.peer).confirmed < header.sent) return;
    if (--room->held_pieces[parcel.peer] == 0) room->held_pieces.erase(parcel.peer);
  }
  ++room->moved_pieces;
  room->changed.notify_all();
}

Memory Exchange::read(const Message& message) {
  const Header& header = message.header;
  if (header.kind == Kind::Data) return read_data(message);
  if (header.kind == Kind::Probe) {
    answer(message);
  } else if (header.kind == Kind::Failure) {
    if (Room* room = rooms_.find_or_open(header.meeting))
      fail_room(*room, {static_cast<ErrorCode>(header.code), std::string(message.text), true});
  } else {
    for (Wait& wait : waits_) {
      if (wait.process != header.sender || wait.room.id != header.meeting) continue;
      if (header.kind == Kind::Answer) wait.culprit = header.culprit;
      if (header.kind == Kind::Passed && post_.peer(header.sender).received >= header.sent)
        wait.passed = message.text;
    }
  }
  return {};
}

Memory Exchange::read_data(const Message& message) {
  const Header& header = message.header;
  Room* room = rooms_.find_or_open(header.meeting);
  if (room == nullptr) return {};
  std::optional<Failure> failure = room->note_program(header.sender, header.program, message.text);
  if (!failure) {
    try {
      const Arrival* arrival = room->begin_piece(header);
      if (arrival == nullptr) return {};
      return arrival->bytes.slice(header.piece * kPieceBytes,
                                  piece_bytes(header.bytes, header.piece));
    } catch (const std::exception&) {
      failure = {ErrorCode::ResourceExhausted,
                 fmt::format("process {} cannot allocate {} bytes for a message from process {}",
                             post_.process(), header.bytes, header.sender)};
    }
  }
  // The other members are not known until this process comes.
  if (!room->is_entered()) tell(header.sender, header.meeting, *failure);
  fail_room(*room, *failure);
  return {};
}

void Exchange::answer(const Message& probe) {
  const Header& header = probe.header;
  const MeetingId meeting = header.meeting;
  if (Room* room = rooms_.find(meeting)) {
    if (auto failure = room->note_program(header.sender, header.program, probe.text))
      fail_room(*room, *failure);
  }
  if (const Failure* failure = rooms_.failure_of(meeting))
    return tell(header.sender, meeting, *failure);
  if (rooms_.is_reached(meeting) && rooms_.find(meeting) == nullptr)
    return post_.send(header.sender, {.kind = Kind::Passed, .meeting = meeting},
                      rooms_.last_failure());
  post_.send(header.sender,
             {.kind = Kind::Answer, .meeting = meeting, .culprit = culprit_in(meeting)});
}

// A process that waits in no such meeting may be held up in another, most likely in its oldest.
int64_t Exchange::culprit_in(MeetingId meeting) const {
  if (waits_.empty()) return post_.process();
  auto wait = std::ranges::find(waits_, meeting, [](const Wait& each) { return each.room.id; });
  if (wait == waits_.end()) wait = waits_.begin();
  return wait->culprit == post_.process() ? kCircle : wait->culprit;
}

void Exchange::on_loss() {
  for (const Wait& wait : waits_) wait.room.changed.notify_all();
}

}  // namespace nybble::net
