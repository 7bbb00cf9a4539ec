// What stands behind the opaque pointers that a handler is given.
#pragma once

#include <array>
#include <future>
#include <memory>

#include "runtime/ffi/abi.h"
#include "runtime/launch.h"

namespace nybble::runtime::ffi {

// An object that one stage of a handler leaves for the later ones.
struct State {
  int64_t type = 0;
  std::shared_ptr<void> object;
};

struct Context {
  const Launch& launch;
  int64_t threads;
  std::array<State, 4> states;  // By Stage.
  bool is_running = true;       // A handler is instantiated for no device in particular.
};

class Future {
 public:
  // Takes the error, which is null for success.
  void set(Error* error) {
    // The waiter may delete this future as soon as the value is there.
    std::promise<std::unique_ptr<Error>>(std::move(promise_))
        .set_value(std::unique_ptr<Error>(error));
  }
  std::unique_ptr<Error> wait() { return result_.get(); }

 private:
  std::promise<std::unique_ptr<Error>> promise_;
  std::future<std::unique_ptr<Error>> result_ = promise_.get_future();
};

}  // namespace nybble::runtime::ffi
