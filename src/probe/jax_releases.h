// Which JAX releases can use a plugin.
#pragma once

#include <span>
#include <string_view>

#include "abi/library.h"

namespace nybble::probe {

// Releases that were built with one revision of PJRT, and test a plugin in one way.
struct JaxReleases {
  enum Gate { SameTableSize, SameVersion, AtLeastOldestSupported };

  std::string_view first;
  std::string_view last;
  std::string_view pjrt;
  Gate gate;

  // Throws the reason why these releases refuse to load the plugin.
  void require_loads(const abi::Library& plugin) const;
  // Poses as them in a scenario with a client, and throws what goes wrong.
  void require_works(const abi::Library& plugin) const;
};

std::span<const JaxReleases> jax_releases();

}  // namespace nybble::probe
