#pragma once

#include <pthread.h>

#include <string>

namespace nybble::os {

inline std::string thread_name() {
  char name[16] = {};
  pthread_getname_np(pthread_self(), name, sizeof name);
  return name;
}

}  // namespace nybble::os
