// What hosts take for granted in a plugin, each as a small scenario that throws if it is not so.
#pragma once

#include <span>
#include <string_view>

#include "probe/host.h"

namespace nybble::probe {

struct Convention {
  std::string_view name;
  std::string_view rule;
  bool needs_client;
  void (*check)(const abi::Library& plugin);
};

std::span<const Convention> conventions();

void create_client(const abi::Library& plugin);
// Puts an array, runs a program on it and reads the result.
void run_program(Host& host);
// Reads an array back with the layout that XLA's hosts pass, whose nested sizes are not set.
void read_with_unset_sizes(Host& host);
// Calls everything that JAX aborts or raises without, and names all that fail.
void call_essential_functions(Host& host);

}  // namespace nybble::probe
