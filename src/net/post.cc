#include "net/post.h"

#include <mutex>

#include "base/os/whereabouts.h"

namespace nybble::net {
namespace {

// Enough to read what a peer sent before its connection broke, and yet finite under heavy traffic.
constexpr int kStepsBeforeLoss = 1000;

bool must_arrive(Kind kind) { return kind == Kind::Data || kind == Kind::Failure; }

// A peer that was only stopped may wake and copy these bytes, so they must never change.
void keep_forever(Memory memory) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<Memory>;
  const std::scoped_lock lock(mutex);
  if (memory) kept->push_back(std::move(memory));
}

}  // namespace

Post::Post(int64_t process, Roster& roster, Reader& reader)
    : process_(process),
      secret_(roster.secret),
      reader_(reader),
      local_ids_(std::move(roster.local_ids)),
      peers_(roster.addresses.size()),
      wire_(std::move(roster.wire)) {
  to_disconnect_.reserve(peers_.size());
  wire_->introduce(std::move(roster.addresses), *this);
}

void Post::send(int64_t process, Header header, std::string_view text, Memory body) {
  Peer& peer = peers_[process];
  const uint64_t sent = peer.sent + (must_arrive(header.kind) ? 1 : 0);
  if (peer.loss.empty()) {
    header.secret = secret_;
    header.sender = process_;
    header.sent = sent;
    header.received = peer.received;
    const std::span bytes(body.data(), body.size());
    outbox_.push_back({{bytes}, header, process, false, write_head(header, text), std::move(body)});
    outbox_.back().place = std::prev(outbox_.end());
  }
  peer.sent = sent;
  peer.is_contacted = true;
}

void Post::ask(int64_t process, const Header& header, std::string_view text) {
  // Nothing happens to a connection through shared memory when its other end dies.
  if (local_ids_[process] > 0 && os::has_process_ended(local_ids_[process])) {
    breaks_.push_back({process, "No such process"});
  } else {
    send(process, header, text);
  }
}

bool Post::step(std::list<Parcel>& delivered) {
  bool worked = flush();
  worked |= wire_->progress();
  worked |= notice_breaks();
  worked |= collect(delivered);
  return flush() || worked;
}

void Post::dismiss(int64_t process, const std::string& reason) {
  send(process, {.kind = Kind::Dismissal}, reason);
  lose(process, reason, false);
}

void Post::close() {
  wire_.reset();
  for (Parcel& parcel : under_way_) keep_forever(std::move(parcel.memory));
  under_way_.clear();
}

bool Post::flush() {
  if (outbox_.empty() && to_disconnect_.empty()) return false;
  while (!outbox_.empty()) {
    under_way_.splice(under_way_.end(), outbox_, outbox_.begin());
    Parcel& parcel = under_way_.back();
    wire_->send(parcel.peer, parcel.head, parcel);
  }
  for (const int64_t process : to_disconnect_) wire_->disconnect(process);
  to_disconnect_.clear();
  return true;
}

bool Post::notice_breaks() {
  while (const std::optional<Wire::Break> latest = wire_->take_break()) breaks_.push_back(*latest);
  if (breaks_.empty()) return false;
  for (int i = 0; i < kStepsBeforeLoss && wire_->progress(); ++i) continue;
  for (const auto& [process, cause] : std::exchange(breaks_, {}))
    lose(process, fmt::format("process {} has ended, or cannot be reached ({})", process, cause),
         true);
  return true;
}

bool Post::collect(std::list<Parcel>& delivered) {
  bool any = false;
  while (auto* parcel = static_cast<Parcel*>(wire_->take_done())) {
    any = true;
    Peer& peer = peers_[parcel->peer];
    if (parcel->header.kind != Kind::Data) {
      under_way_.erase(parcel->place);
      continue;
    }
    if (parcel->is_incoming) ++peer.received;
    if (parcel->succeeded) {
      if (parcel->body.size() > kLargestEagerBody) ++peer.signs_of_life;
    } else if (peer.loss.empty()) {
      breaks_.push_back({parcel->peer, "a transfer failed"});
    } else if (peer.may_use_our_memory) {
      keep_forever(parcel->memory);
    }
    delivered.splice(delivered.end(), under_way_, parcel->place);
  }
  return any;
}

void Post::lose(int64_t process, std::string reason, bool is_gone) {
  Peer& peer = peers_[process];
  if (!peer.loss.empty()) return;
  peer.loss = std::move(reason);
  peer.may_use_our_memory = !is_gone;
  to_disconnect_.push_back(process);
  reader_.on_loss();
}

Transfer* Post::on_message(std::string_view head, size_t body_bytes) noexcept {
  const std::optional<Message> message = read_head(head, body_bytes, secret_, processes());
  if (!message || message->header.sender == process_) return nullptr;
  try {
    return accept(*message);
  } catch (const std::exception&) {
    return nullptr;  // With no memory even for a failure, a wait for this runs out of time.
  }
}

Transfer* Post::accept(const Message& message) {
  const Header& header = message.header;
  Peer& peer = peers_[header.sender];
  if (!peer.loss.empty()) return nullptr;
  ++peer.signs_of_life;
  peer.is_contacted = true;
  peer.confirmed = std::max(peer.confirmed, header.received);
  switch (header.kind) {
    case Kind::Query:
      send(header.sender, {.kind = Kind::Receipt});
      return nullptr;
    case Kind::Receipt:
      return nullptr;
    case Kind::Dismissal:
      lose(header.sender, plain_text(message.text, kLongestText), false);
      return nullptr;
    case Kind::Goodbye:
      lose(header.sender,
           after_failure(message.text, fmt::format("process {} has left the job", header.sender)),
           true);
      return nullptr;
    default:
      break;
  }
  if (must_arrive(header.kind)) ++peer.received;
  Memory place = reader_.read(message);
  if (!place) return nullptr;
  const std::span bytes(place.data(), place.size());
  under_way_.push_back({{bytes}, header, header.sender, true, {}, std::move(place)});
  under_way_.back().place = std::prev(under_way_.end());
  --peer.received;  // Until its body is here.
  return &under_way_.back();
}

}  // namespace nybble::net
