#include "probe/jax_releases.h"

#include <algorithm>

#include "abi/values.h"
#include "probe/conventions.h"

namespace nybble::probe {
namespace {

using enum JaxReleases::Gate;
constexpr auto kTolerant = AtLeastOldestSupported;

constexpr int kOldestSupported = 29;
constexpr int kFirstThatReadsStableHloVersion = 55;
constexpr int kFirstThatNeedsMemories = 55;

// From the XLA commit that each release pins or, after 0.11.0, from what its jaxlib reports.
constexpr JaxReleases kReleases[] = {
    {"0.4.14", "0.4.14", "0.12", SameTableSize}, {"0.4.15", "0.4.15", "0.26", SameTableSize},
    {"0.4.16", "0.4.16", "0.30", SameTableSize}, {"0.4.17", "0.4.17", "0.32", SameTableSize},
    {"0.4.18", "0.4.18", "0.33", SameTableSize}, {"0.4.19", "0.4.19", "0.34", SameVersion},
    {"0.4.20", "0.4.20", "0.38", SameVersion},   {"0.4.21", "0.4.24", "0.40", SameVersion},
    {"0.4.25", "0.4.25", "0.42", SameVersion},   {"0.4.26", "0.4.26", "0.47", SameVersion},
    {"0.4.27", "0.4.28", "0.51", SameVersion},   {"0.4.29", "0.4.31", "0.54", SameVersion},
    {"0.4.32", "0.4.34", "0.54", kTolerant},     {"0.4.35", "0.4.35", "0.55", kTolerant},
    {"0.4.36", "0.4.37", "0.57", kTolerant},     {"0.4.38", "0.4.38", "0.58", kTolerant},
    {"0.5.0", "0.5.0", "0.64", kTolerant},       {"0.5.1", "0.5.3", "0.67", kTolerant},
    {"0.6.0", "0.6.1", "0.68", kTolerant},       {"0.6.2", "0.6.2", "0.70", kTolerant},
    {"0.7.0", "0.7.0", "0.73", kTolerant},       {"0.7.1", "0.7.1", "0.75/1", kTolerant},
    {"0.7.2", "0.7.2", "0.76", kTolerant},       {"0.8.0", "0.8.0", "0.80/0", kTolerant},
    {"0.8.1", "0.8.1", "0.81", kTolerant},       {"0.8.2", "0.8.3", "0.85", kTolerant},
    {"0.9.0", "0.9.0.1", "0.90/1", kTolerant},   {"0.9.1", "0.9.1", "0.96", kTolerant},
    {"0.9.2", "0.9.2", "0.100", kTolerant},      {"0.10.0", "0.10.0", "0.104", kTolerant},
    {"0.10.1", "0.10.1", "0.108", kTolerant},    {"0.10.2", "0.10.2", "0.112", kTolerant},
    {"0.11.0", "0.11.1", "0.114", kTolerant},    {"0.11.2", "0.11.2", "0.115", kTolerant},
    {"0.12.0", "0.12.0.1", "0.116", kTolerant},  {"0.12.1", "0.12.1", "0.118", kTolerant},
    {"0.12.2", "0.12.2", "0.122", kTolerant},
};

void require_writable_stablehlo(Host& host) {
  const auto found = host.call(PJRT_Plugin_Attributes_Args{});
  for (const auto& value : abi::copy_array(found.attributes, found.num_attributes, "attributes")) {
    if (abi::name_of(value) != abi::kCurrentStableHlo || value.type != PJRT_NamedValue_kInt64List) {
      continue;
    }
    require(!std::ranges::lexicographical_compare(
                abi::kStableHloOfOldHosts, std::span(value.int64_array_value, value.value_size)),
            "it fails to compile for a plugin whose StableHLO is newer than its own");
  }
}

}  // namespace

std::span<const JaxReleases> jax_releases() { return kReleases; }

void JaxReleases::require_loads(const abi::Library& plugin) const {
  const abi::Revision own = abi::Revision::parse(pjrt);
  require(gate != SameTableSize || plugin.struct_size() == abi::table_at(own).struct_size,
          "it demands a table of its own size");
  require(gate != SameVersion || plugin.minor() == own.minor(), "it demands its own PJRT version");
  require(gate != kTolerant || plugin.minor() >= kOldestSupported, "it demands PJRT 0.{} or later",
          kOldestSupported);
}

void JaxReleases::require_works(const abi::Library& plugin) const {
  const abi::Revision own = abi::Revision::parse(pjrt);
  Host host(plugin, own);
  call_essential_functions(host);
  require(own.minor() < kFirstThatNeedsMemories || host.memory() != nullptr,
          "it needs memory spaces");
  if (own.minor() >= kFirstThatReadsStableHloVersion &&
      own.minor() < abi::kFirstHostThatClampsStableHlo) {
    require_writable_stablehlo(host);
  }
  run_program(host);
  read_with_unset_sizes(host);
}

}  // namespace nybble::probe
