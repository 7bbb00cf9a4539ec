// Waiting for another process, and deciding that it will not come. Only the one awaited is probed,
// so an idle job sends nothing, and processes that exchange nothing are never connected.
#include <algorithm>
#include <thread>

#include "net/exchange.h"

namespace nybble::net {
namespace {

using namespace std::chrono_literals;

// A waiter first keeps its core, then offers it between steps, and then sleeps.
constexpr Clock::duration kSpin = 3us;
constexpr Clock::duration kWatch = 300us;

constexpr Clock::duration kCheckPeriod = 100ms;
constexpr int kChecksPerProbe = 2;
// More than this between two checks means that we were stopped or starved, which is no fault of
// the others.
constexpr Clock::duration kLongestCredit = 2 * kCheckPeriod;
constexpr Clock::duration kGoodbyeLimit = 100ms;

}  // namespace

// Returns when that is ready, or the room has failed.
void Exchange::await(Lock& lock, const Wait& what, FunctionRef<bool()> is_ready,
                     Patience patience) {
  if (is_ready()) return;
  const auto wait = waits_.insert(waits_.end(), what);
  Room& room = what.room;
  const Peer& peer = post_.peer(what.process);
  const auto end_wait = [&](Wait*) {
    if (!lock.owns_lock()) pump_.relock(lock);
    waits_.erase(wait);
  };
  const std::unique_ptr<Wait, decltype(end_wait)> ending(&*wait, end_wait);

  Clock::time_point checked = Clock::now();
  Clock::time_point active = checked;
  while (!room.failure && !is_ready()) {
    const Clock::time_point now = Clock::now();
    // What a peer confirmed before it left is about to be released.
    if (!peer.loss.empty() && !(what.is_sending && peer.confirmed == peer.sent)) {
      fail_room(room, {ErrorCode::Unavailable, peer.loss});
      pump_.drive(lock);
    } else if (now >= checked + kCheckPeriod) {
      check_on(*wait, std::min(now - std::exchange(checked, now), kLongestCredit));
      pump_.drive(lock);
      if (room.failure) return;
      pump_.hand_over();
      lock.unlock();
      patience();
      pump_.relock(lock);
    } else if (now >= active + kWatch) {
      pump_.hand_over();
      room.changed.wait_until(lock, checked + kCheckPeriod);
    } else if (pump_.drive(lock)) {
      active = Clock::now();
    } else if (now >= active + kSpin) {
      pump_.yield(lock);
    }
  }
}

void Exchange::check_on(Wait& wait, Clock::duration elapsed) {
  Room& room = wait.room;
  const auto age = [&](Clock::duration& time, uint64_t& seen, uint64_t count) {
    time = std::exchange(seen, count) == count ? time + elapsed : Clock::duration{};
  };
  if (wait.checks == 0) {
    wait.signs_of_life = post_.peer(wait.process).signs_of_life;
    wait.moved_pieces = room.moved_pieces;
  }
  age(wait.silence, wait.signs_of_life, post_.peer(wait.process).signs_of_life);
  age(wait.standstill, wait.moved_pieces, room.moved_pieces);

  if (wait.silence >= timeouts_.peer) {
    post_.dismiss(wait.process, fmt::format("process {} did not answer for {} s", wait.process,
                                            timeouts_.peer.count()));
    fail_room(room, {ErrorCode::Unavailable, post_.peer(wait.process).loss});
  } else if (wait.passed && !wait.is_sending) {
    const std::string event =
        fmt::format("process {} went on without sending what process {} awaits in {}", wait.process,
                    post_.process(), room.claim->name);
    fail_room(room, {ErrorCode::FailedPrecondition, after_failure(*wait.passed, event)});
  } else if (wait.standstill >= timeouts_.collective) {
    fail_room(room, {ErrorCode::DeadlineExceeded, blame(wait)});
  } else if (wait.checks++ % kChecksPerProbe == 0) {
    post_.ask(wait.process,
              {.kind = Kind::Probe, .meeting = room.id, .program = room.claim->program},
              room.claim->name);
  }
}

std::string Exchange::blame(const Wait& wait) const {
  const std::string delay =
      fmt::format("process {} waited {} s for process {} in {}", post_.process(),
                  timeouts_.collective.count(), wait.process, wait.room.claim->name);
  if (wait.culprit == kCircle || wait.culprit == post_.process())
    return "processes wait for each other: " + delay;
  return fmt::format("process {} holds up the others: {}", wait.culprit, delay);
}

// What has left this process may still be in a buffer that ends with it.
void Exchange::await_confirmations(Lock& lock) {
  struct Owing {
    int64_t process;
    uint64_t signs_of_life = 0;
    Clock::duration silence{};
  };
  std::vector<Owing> owing(post_.processes());
  for (int64_t process = 0; process < post_.processes(); ++process)
    owing[process].process = process;
  const auto is_settled = [&](const Owing& each) {
    const Peer& peer = post_.peer(each.process);
    return !peer.loss.empty() || peer.confirmed >= peer.sent || each.silence >= timeouts_.peer;
  };

  Clock::duration nap = 100us;
  for (Clock::duration waited{}; waited < timeouts_.collective; waited += nap) {
    std::erase_if(owing, is_settled);
    if (owing.empty()) return;
    nap = std::min(2 * nap, kCheckPeriod);
    for (Owing& each : owing) {
      const uint64_t signs = post_.peer(each.process).signs_of_life;
      const bool is_heard = std::exchange(each.signs_of_life, signs) != signs;
      post_.ask(each.process, {.kind = Kind::Query});
      each.silence = is_heard ? nap : each.silence + nap;
    }
    pump_.drive(lock);
    pump_.hand_over();
    lock.unlock();
    std::this_thread::sleep_for(nap);
    pump_.relock(lock);
  }
}

void Exchange::say_goodbye(Lock& lock) {
  for (int64_t process = 0; process < post_.processes(); ++process) {
    if (post_.peer(process).is_contacted)
      post_.send(process, {.kind = Kind::Goodbye}, rooms_.last_failure());
  }
  const Clock::time_point limit = Clock::now() + kGoodbyeLimit;
  while (!post_.is_idle() && Clock::now() < limit) {
    if (!pump_.drive(lock)) pump_.yield(lock);
  }
}

}  // namespace nybble::net
