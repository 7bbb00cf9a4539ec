// LLVM makes many of its static objects on first use. exit() would destroy those before it runs any
// handler that was registered earlier, and so under a thread that is still compiling.
#pragma once

namespace nybble::kernel {

// The static objects that this thread makes while it lives are never destroyed.
class LastingStatics {
 public:
  LastingStatics();
  ~LastingStatics();
  LastingStatics(const LastingStatics&) = delete;
  LastingStatics& operator=(const LastingStatics&) = delete;
};

}  // namespace nybble::kernel
