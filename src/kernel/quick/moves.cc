// Loads, stores and moves between lanes. What is not a whole contiguous slice goes lane by lane.
#include <algorithm>
#include <cstdlib>

#include "kernel/quick/site.h"

namespace nybble::kernel::quick {
namespace {

using enum Vex::Prefix;
using enum Vex::Map;

// So that a displacement fits 32 bits.
constexpr int64_t kLongestStep = 1 << 21;

// Elements in memory, one for each lane.
struct Elements {
  Operand first;
  int bytes;
  int64_t step;

  Operand at(int lane) const {
    return memory(static_cast<Gpr>(first.number), first.displacement + lane * step * bytes);
  }
};

int lanes_in_slice(const Instruction& value) { return kSliceBytes / lane_bytes(value.type); }

Vex insertion(int bytes) {
  return (bytes == 2 ? Vex{P66, M0F, 0xc4}
                     : Vex{P66, M0F3A, static_cast<uint8_t>(bytes == 1 ? 0x20 : 0x22), bytes == 8})
      .narrow();
}

Vex extraction(int bytes) {
  const int opcode = bytes == 1 ? 0x14 : bytes == 2 ? 0x15 : 0x16;
  return Vex{P66, M0F3A, static_cast<uint8_t>(opcode), bytes == 8}.narrow();
}

void read_singly(const Site& site, int slice, int bytes, FunctionRef<Operand(int lane)> place) {
  const int half = lanes_in_slice(site) / 2;
  const int result = site.values.fresh(site.id, slice);
  const int count = std::min(site.lanes - 2 * half * slice, 2 * half);
  for (int i = 0; i < count; ++i) {
    const int to = i < half ? result : kSpare;
    if (i % half == 0) site.out.vector(Vex{None, M0F, 0x57}.narrow(), to, to, {to});  // vxorps
    site.out.vector(insertion(bytes), to, to, place(2 * half * slice + i),
                    i % half * lane_bytes(site.type) / bytes);
  }
  if (count > half)
    site.out.vector({P66, M0F3A, 0x18}, result, result, {kSpare}, 1);  // vinsertf128
}

void read(const Site& site, const Elements& from) {
  const int width = lanes_in_slice(site);
  for (int slice = 0; slice < site.slices(); ++slice) {
    const bool is_whole = from.step == 1 && (slice + 1) * width <= site.lanes;
    if (from.bytes == lane_bytes(site.type) && (is_whole || site.lanes == 1)) {
      site.values.load(site.values.fresh(site.id, slice), site.id, from.at(slice * width));
    } else if (is_whole) {
      const Vex zero_extend{P66, M0F38, static_cast<uint8_t>(from.bytes == 1 ? 0x31 : 0x33)};
      site.out.vector(zero_extend, site.values.fresh(site.id, slice), 0, from.at(slice * width));
    } else {
      read_singly(site, slice, from.bytes, [&](int lane) { return from.at(lane); });
    }
  }
}

void write(const Site& site, int id, const Elements& to) {
  const Instruction& value = site.code[id];
  const int width = lanes_in_slice(value);
  for (int slice = 0; slice < slices_of(value); ++slice) {
    int from = site.values.in_register(id, slice);
    const int count = std::min(value.lanes - slice * width, width);
    if (to.bytes == lane_bytes(value.type) &&
        ((to.step == 1 && count == width) || value.lanes == 1)) {
      site.values.store(to.at(slice * width), id, from);
      continue;
    }
    for (int i = 0; i < count; ++i) {
      if (i == width / 2)
        site.out.vector({P66, M0F3A, 0x19}, std::exchange(from, kSpare), 0, {kSpare}, 1);
      site.out.vector(extraction(to.bytes), from, 0, to.at(slice * width + i),
                      i % (width / 2) * lane_bytes(value.type) / to.bytes);
    }
  }
}

// A value's home has room for whole slices.
void copy_home(const Site& site, int from, int to) {
  for (int slice = 0; slice < slices_of(site.code[from]); ++slice) {
    site.values.store(site.values.home(to, int64_t{kSliceBytes} * slice), from,
                      site.values.in_register(from, slice));
  }
}

void broadcast(const Site& site, Operand scalar) {
  const Vex vex{P66, M0F38, static_cast<uint8_t>(site.is_64() ? 0x19 : 0x18)};
  site.out.vector(vex, site.values.fresh(site.id, 0), 0, scalar);
}

bool emit_access(const Site& site) {
  const bool is_masked = site.prim == Prim::Load && site.operands[1] != kNone;
  const int width = lanes_in_slice(site);
  if (std::abs(site.step) > kLongestStep ||
      (is_masked && (site.step != 1 || site.width < 32 || site.lanes % width != 0))) {
    return false;
  }
  site.out.load(Rax, site.values.stored(site.operands[0]));
  const Elements elements{memory(Rax, 0), site.width / 8, site.step};
  if (site.prim == Prim::Store) {
    write(site, site.operands[1], elements);
  } else if (site.prim == Prim::Gather) {
    const int index_bytes = lane_bytes(site.operand(1).type);
    const Elements indices{site.values.stored(site.operands[1]), index_bytes, 1};
    for (int slice = 0; slice < site.slices(); ++slice) {
      read_singly(site, slice, elements.bytes, [&](int lane) {
        site.out.integer(index_bytes == 8 ? 0x8b : 0x63, true, Rcx, indices.at(lane));
        return memory(Rax, 0, elements.bytes);
      });
    }
  } else if (is_masked) {
    for (int slice = 0; slice < site.slices(); ++slice) {
      const int mask = site.mask_for(1, slice);
      site.out.vector({P66, M0F38, 0x2c}, site.values.fresh(site.id, slice), mask,  // vmaskmovps
                      elements.at(slice * width));
    }
  } else {
    read(site, elements);
  }
  return true;
}

}  // namespace

bool emit_move(const Site& site) {
  Values& values = site.values;
  const auto [a, b, unused] = site.operands;
  const int bytes = lane_bytes(site.type);
  switch (site.prim) {
    case Prim::Constant:
      site.out.set(Rax, site.type == Type::Mask ? -site.immediate : site.immediate);
      site.out.store(values.home(site.id), Rax, site.is_64());
      if (site.lanes > 1) broadcast(site, values.home(site.id));
      return true;
    case Prim::Splat:
      broadcast(site, {values.in_register(a, 0)});
      return true;
    case Prim::Extract:
      values.stored(a);
      read(site, {values.home(a, site.immediate * bytes), bytes, site.step});
      return true;
    case Prim::Insert:
      copy_home(site, a, site.id);
      write(site, b, {values.home(site.id, site.immediate * bytes), bytes, 1});
      return true;
    case Prim::Variable:
      copy_home(site, a, site.id);
      return true;
    case Prim::Set:
      copy_home(site, b, a);
      return true;
    case Prim::Get:
      for (int slice = 0; slice < site.slices(); ++slice)
        values.load(values.fresh(site.id, slice), a, values.home(a, int64_t{kSliceBytes} * slice));
      return true;
    case Prim::Load:
    case Prim::Gather:
    case Prim::Store:
      return emit_access(site);
    default:
      return false;
  }
}

}  // namespace nybble::kernel::quick
