#include "kernel/native/lasting_statics.h"

namespace nybble::kernel {
namespace {

thread_local bool statics_last = false;

}  // namespace

LastingStatics::LastingStatics() { statics_last = true; }

LastingStatics::~LastingStatics() { statics_last = false; }

// The linker's --wrap sends the calls of our own binary here, and nobody else's.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __real___cxa_atexit(void (*destroy)(void*), void* object, void* library);
extern "C" int __wrap___cxa_atexit(void (*destroy)(void*), void* object, void* library) {
  return statics_last ? 0 : __real___cxa_atexit(destroy, object, library);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace nybble::kernel
