#include "kernel/native/store_groups.h"

#include <algorithm>
#include <bit>

namespace nybble::kernel {
namespace {

constexpr int64_t kMostStep = 4;

struct Place {
  int32_t base;
  int64_t offset;
};

Place place_of(const Code& code, int32_t store) {
  const int32_t address = code[store].operands[0];
  const auto [base, offset, unused] = code[address].operands;
  if (code[address].prim != Prim::Add || code[offset].prim != Prim::Constant) return {address, 0};
  return {base, code[offset].immediate};
}

// Whether the stores, which share a base, are each one element after the last.
bool fills_vectors(const Code& code, const std::vector<int32_t>& stores) {
  const Instruction& first = code[stores[0]];
  for (int64_t i = 0; i < std::ssize(stores); ++i) {
    const Instruction& in = code[stores[i]];
    if (in.step != std::ssize(stores) || in.lanes != first.lanes || in.type != first.type ||
        place_of(code, stores[i]).offset != place_of(code, stores[0]).offset + i * in.width / 8) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::map<int32_t, std::vector<int32_t>> find_store_groups(const Code& code) {
  std::map<int32_t, std::vector<int32_t>> groups;
  std::vector<bool> may_delay = {false};          // For each open block.
  std::map<int32_t, std::vector<int32_t>> found;  // By base, since the last jump.
  for (int32_t id = 0; id < code.size(); ++id) {
    const Instruction& in = code[id];
    if (in.prim >= Prim::Loop) found.clear();
    if (in.prim == Prim::Close) may_delay.pop_back();
    if (in.prim == Prim::Loop || in.prim == Prim::Repeat || in.prim == Prim::If)
      may_delay.push_back(in.prim == Prim::Loop && in.immediate == kUnfenced);
    if (in.prim != Prim::Store || !may_delay.back() || in.step < 2 || in.step > kMostStep ||
        in.width < 32 || !std::has_single_bit(in.lanes)) {
      continue;
    }
    std::vector<int32_t>& stores = found[place_of(code, id).base];
    stores.push_back(id);
    if (std::ssize(stores) < in.step) continue;
    if (fills_vectors(code, stores)) {
      for (const int32_t store : stores) groups[store];
      groups[id] = stores;
    }
    stores.clear();
  }
  return groups;
}

}  // namespace nybble::kernel
