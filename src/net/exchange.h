// This process's side of all the meetings of a job. One lock guards it all.
#pragma once

#include <list>
#include <memory>

#include "net/post.h"
#include "net/pump.h"
#include "net/rooms.h"

namespace nybble::net {

struct Timeouts {
  std::chrono::seconds peer;
  std::chrono::seconds collective;
};

class Exchange final : Post::Reader {
 public:
  static std::shared_ptr<Exchange> open(int64_t process, Roster& roster, Timeouts timeouts);
  Exchange(int64_t process, Roster& roster, Timeouts timeouts);

  // As in Job and Meeting.
  std::shared_ptr<Room> enter(const Agenda& agenda);
  void send(Room& room, int64_t process, const Tag& tag, const Memory& bytes);
  Memory receive(Room& room, int64_t process, const Tag& tag, int64_t bytes, Patience patience);
  void finish(Room& room, Patience patience);
  void abandon(Room& room, std::string_view reason);

  // Abandons what is open, waits until the living have what was sent to them, and stops the engine.
  void close();

 private:
  // A thread's wait for another process.
  struct Wait {
    Room& room;
    int64_t process;
    bool is_sending;
    int64_t culprit = process;
    std::optional<std::string> passed;  // With the failure that came before, if any.

    uint64_t signs_of_life = 0;
    uint64_t moved_pieces = 0;
    Clock::duration silence{};
    Clock::duration standstill{};
    int64_t checks = 0;
  };

  // In exchange.cc.
  void check_usable(const Room& room, int64_t process) const;
  void fail_room(Room& room, Failure failure);
  void tell_members(Room& room);
  void tell(int64_t process, MeetingId meeting, const Failure& failure);
  void abandon_locked(Room& room, std::string_view reason);

  // In arrivals.cc.
  bool step(Lock& lock);
  void count_piece(const Parcel& parcel);
  Memory read(const Message& message) override;
  Memory read_data(const Message& message);
  void answer(const Message& probe);
  int64_t culprit_in(MeetingId meeting) const;
  void on_loss() override;

  // In waits.cc.
  void await(Lock& lock, const Wait& what, FunctionRef<bool()> is_ready, Patience patience);
  void check_on(Wait& wait, Clock::duration elapsed);
  std::string blame(const Wait& wait) const;
  void await_confirmations(Lock& lock);
  void say_goodbye(Lock& lock);

  Timeouts timeouts_;
  Rooms rooms_;
  std::list<Wait> waits_;
  bool is_closing_ = false;
  Post post_;
  Pump pump_;
};

}  // namespace nybble::net
