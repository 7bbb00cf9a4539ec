#pragma once

#include <type_traits>
#include <utility>

namespace nybble {

template <class Signature>
class FunctionRef;

// A callable that is borrowed for the length of a call, and never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
    requires(!std::is_same_v<F, FunctionRef> && std::is_invocable_r_v<Result, const F&, Args...>)
  FunctionRef(const F& function)
      : object_(reinterpret_cast<const void*>(&function)),
        call_([](const void* object, Args... args) -> Result {
          return (*reinterpret_cast<F*>(const_cast<void*>(object)))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(object_, std::forward<Args>(args)...); }

 private:
  const void* object_;
  Result (*call_)(const void*, Args...);
};

}  // namespace nybble
