#pragma once

#include <array>
#include <type_traits>

#include "abi/structs.h"

namespace nybble::abi {

// An implementation of PJRT, written against the newest version only. A handler may throw.
class Handlers {
 public:
  // A lambda with no captures. The type of its one parameter, such as PJRT_Buffer_Delete_Args&,
  // says which function it serves. It returns nothing, or a PJRT_Error*.
  template <class Lambda>
  void add(Lambda /*handler*/) {
    add_call<Lambda>(&Lambda::operator());
  }

  // The same for a named function.
  template <auto Function>
  void add() {
    add_function<Function>(Function);
  }

  Entry& operator[](Struct function) { return entries_[index(function)]; }
  Entry operator[](Struct function) const { return entries_[index(function)]; }

 private:
  template <class Lambda, class Result, class Args>
  void add_call(Result (Lambda::* /*call*/)(Args&) const) {
    (*this)[kStructOf<Args>] = [](void* args) -> PJRT_Error* {
      if constexpr (std::is_void_v<Result>) {
        Lambda()(*static_cast<Args*>(args));
        return nullptr;
      } else {
        return Lambda()(*static_cast<Args*>(args));
      }
    };
  }

  template <auto Function, class Result, class Args>
  void add_function(Result (* /*function*/)(Args&)) {
    add([](Args& args) { return Function(args); });
  }

  std::array<Entry, kFunctionCount> entries_{};
};

}  // namespace nybble::abi
