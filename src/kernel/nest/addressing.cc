#include "kernel/nest/addressing.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "kernel/code/reg_ops.h"
#include "kernel/lowering/elementwise.h"

namespace nybble::kernel {
namespace {

bool is_lane(const Atom& atom) { return atom.kind == Atom::Counter && atom.axes >> kLaneAxis != 0; }

Reg clamp(Reg x, int64_t least, int64_t most) { return min(max(x, least), most); }

}  // namespace

Type Addressing::narrowest_type(const Index& index, int64_t scale) const {
  const Index plain = space_.without_guards(index);
  const auto [least, most] = space_.range(plain);
  const bool varies = space_.axes(index) >> kLaneAxis != 0;
  return varies && std::max(-least, most + 1) * scale < INT32_MAX ? Type::I32 : Type::I64;
}

Reg Addressing::atom_value(int id, Type type) {
  const Atom& atom = space_.atom(id);
  if (is_lane(atom)) return builder_.lane_numbers(type, lanes_);
  if (atom.kind == Atom::Counter || atom.kind == Atom::Data) return convert(atom.reg, type);
  Reg& result = divisions_[id];
  if (!result) {
    const Type wide = atom.divisor < INT32_MAX ? narrowest_type(atom.operand, 1) : Type::I64;
    const Prim prim = atom.kind == Atom::Quotient ? Prim::DivUnsigned : Prim::RemUnsigned;
    result = arithmetic(prim, value(atom.operand, wide), atom.divisor);
  }
  return convert(result, type);
}

Reg Addressing::value(const Index& index, Type type) {
  const Index plain = space_.without_guards(index);
  Reg uniform = builder_.constant_bits(type, 0);
  Reg varying = uniform;
  for (const auto& [id, factor] : plain.terms) {
    const Reg term = atom_value(id, type) * factor;
    Reg& sum = term.lanes() == 1 ? uniform : varying;
    sum = sum + term;
  }
  return uniform + (varying + plain.constant);
}

Reg Addressing::within(const Index& index, int64_t extent) {
  const Type type = extent < INT32_MAX ? narrowest_type(index, 1) : Type::I64;
  const Reg position = value(index, type);
  const auto [least, most] = space_.range(index);
  if (least >= 0) return position < extent;
  return most < extent ? position > -1 : less_unsigned(position, extent);
}

Reg Addressing::first_lane(const Index& index, Reg base, int64_t scale) {
  const Index plain = space_.without_guards(index);
  for (const auto& [id, factor] : plain.terms) {
    if (!is_lane(space_.atom(id))) base = base + atom_value(id, Type::I64) * (factor * scale);
  }
  return base + plain.constant * scale;
}

Reg Addressing::aligned_bytes(Reg address, const Index& index, int bits) {
  if (space_.stride(index, kLaneAxis) != 1 || space_.is_guarded(index) ||
      index.constant * bits % 8 != 0)
    return {};
  Index bytes{index.constant * bits / 8};
  for (const auto& [id, factor] : index.terms) {
    if (is_lane(space_.atom(id))) continue;
    if (factor * bits % 8 != 0) return {};
    bytes.terms.push_back({id, factor * bits / 8});
  }
  return first_lane(bytes, address, 1);
}

Dims Addressing::lane_positions(const Index& index) const {
  const Index plain = space_.without_guards(index);
  if (plain.terms.empty()) return {plain.constant};
  if (plain.terms.size() > 1 || !is_lane(space_.atom(plain.terms[0].atom))) return {};
  Dims positions = sequence(lanes_);
  for (int64_t& position : positions) position = plain.constant + position * plain.terms[0].factor;
  return positions;
}

Reg Addressing::recall(const Place& place, const Index& index) {
  const Dims positions = lane_positions(index);
  const auto lanes = static_cast<int>(positions.size());
  std::vector<KnownElement> elements;
  for (const int64_t position : positions) {
    elements.push_back(place.known[std::clamp<int64_t>(position, 0, std::ssize(place.known) - 1)]);
    // A loop of one trip stores at constant positions too, but its values end with it.
    if (!builder_.is_valid(elements.back().vector)) return {};
  }
  Reg result;
  for (int first = 0, count = 0; first < lanes; first += count) {
    const auto [vector, lane] = elements[first];
    for (count = 1; first + count < lanes; ++count) {
      if (elements[first + count].vector.id != vector.id ||
          elements[first + count].lane != lane + count)
        break;
    }
    if (!result) result = builder_.splat(builder_.constant_bits(vector.type(), 0), lanes);
    result = builder_.insert(result, builder_.extract(vector, lane, count), first);
  }
  return result;
}

void Addressing::remember(Place& place, const Index& index, Reg value) {
  const Dims positions = lane_positions(index);
  if (positions.empty()) std::ranges::fill(place.known, KnownElement());
  for (int lane = 0; lane < positions.size(); ++lane) place.known[positions[lane]] = {value, lane};
}

Reg Addressing::load(const Place& place, const Shape& shape, const Index& index, Reg mask) {
  if (place.scalar) return place.scalar;
  if (const Reg known = place.known.empty() ? Reg() : recall(place, index)) return known;
  if (!space_.is_guarded(index)) mask = {};
  return from_storage(is_packed(shape.type) ? load_packed(place.address, shape, index, mask)
                                            : load_whole(place.address, shape, index, mask),
                      shape.type);
}

Reg Addressing::load_whole(Reg address, const Shape& shape, const Index& index, Reg mask) {
  const Type type = storage_type(shape.type);
  const int bits = bit_width(shape.type);
  const auto gather = [&] {
    const Reg positions = value(index, narrowest_type(index, 1));
    return builder_.gather(type, bits, address, mask ? select(mask, positions, 0) : positions);
  };
  const std::optional<int64_t> step = space_.stride(index, kLaneAxis);
  if (!step) return gather();
  const int lanes = *step == 0 ? 1 : lanes_;
  const auto load_at = [&](Reg start, Reg wanted) {
    return builder_.load(type, lanes, {start, bits, *step}, wanted);
  };
  if (!mask) return load_at(first_lane(index, address, bits / 8), {});

  // Lanes outside the mask may read any element, so only the ends of the array need care.
  const int64_t reach = (lanes - 1) * *step;
  const int64_t least = std::max<int64_t>(-reach, 0);
  const int64_t most = shape.count() - 1 - std::max<int64_t>(reach, 0);
  const bool all_or_none = lanes == 1 || mask.lanes() == 1;
  if (!all_or_none && *step == 1 && bits >= 32)
    return load_at(first_lane(index, address, bits / 8), mask);
  if (most < least) return gather();
  const Reg first = first_lane(index, builder_.index(0), 1);
  const Reg safe = clamp(first, least, most);
  const Reg usual = load_at(address + safe * (bits / 8), {});
  return all_or_none ? usual : builder_.patch(safe != first, usual, gather);
}

Reg Addressing::load_packed(Reg address, const Shape& shape, const Index& index, Reg mask) {
  const int bits = bit_width(shape.type);
  // Eight lanes share one load of 1, 2 or 4 bytes.
  if (const Reg bytes =
          bits != 6 && lanes_ % 8 == 0 ? aligned_bytes(address, index, bits) : Reg()) {
    const Reg shifts = builder_.lane_numbers(Type::I32, 8) * bits;
    Reg result = builder_.splat(builder_.constant(Type::I32, 0), lanes_);
    for (int group = 0; group < lanes_ / 8; ++group) {
      const Reg word = builder_.load(Type::I32, 1, {bytes + group * bits, 8 * bits});
      result = builder_.insert(result, shr_unsigned(word, shifts), 8 * group);
    }
    return result & low_mask(bits);
  }

  Reg position = value(index, narrowest_type(index, 8));
  if (mask) position = select(mask, position, 0);
  position = position * bits;
  const auto byte_at = [&](Reg bit) {
    return builder_.gather(Type::I32, 8, address, shr_unsigned(bit, 3));
  };
  Reg word = byte_at(position);
  if (bits == 6) word = word | byte_at(position + (bits - 1)) << 8;
  return shr_unsigned(word, convert(position, Type::I32) & 7) & low_mask(bits);
}

void Addressing::prepare(const Place& place, ElementType type, const Index& index) {
  if (place.address && !is_packed(type)) first_lane(index, place.address, bit_width(type) / 8);
}

void Addressing::store(Place& place, ElementType type, const Index& index, Reg value) {
  if (!place.address) {
    place.scalar = value;
    return;
  }
  if (!place.known.empty()) remember(place, index, value);
  const int bits = bit_width(type);
  const int64_t step = space_.stride(index, kLaneAxis).value();
  const Reg stored = builder_.splat(to_storage(value, type), step == 0 ? 1 : lanes_);
  if (bits < 8) return store_packed(place.address, bits, index, stored & low_mask(bits));
  builder_.store({first_lane(index, place.address, bits / 8), bits, step}, stored);
}

void Addressing::store_packed(Reg address, int bits, const Index& index, Reg stored) {
  int done = 0;
  const int group = 8 / std::gcd(8, bits);
  if (const Reg bytes = stored.lanes() >= group ? aligned_bytes(address, index, bits) : Reg()) {
    done = stored.lanes() / group * group;
    Reg words = builder_.extract(stored, 0, done);
    for (int width = bits, lanes = done / 2; width < group * bits; width *= 2, lanes /= 2) {
      words = builder_.extract(words, 0, lanes, 2) | builder_.extract(words, 1, lanes, 2) << width;
    }
    const int word_bytes = group * bits / 8;
    for (int byte = 0; byte < word_bytes; ++byte) {
      builder_.store({bytes + byte, 8, word_bytes}, shr_unsigned(words, 8 * byte));
    }
  }

  // The other elements share a byte with a neighbour.
  const auto merge = [&](Reg byte_address, Reg field, Reg element) {
    builder_.fence();
    const Access access{byte_address, 8};
    builder_.store(access, (builder_.load(Type::I32, 1, access) & ~field) | element);
  };
  const int64_t step = space_.stride(index, kLaneAxis).value();
  for (int lane = done; lane < stored.lanes(); ++lane) {
    const Reg position = first_lane(index + lane * step, builder_.index(0), bits);
    const Reg shift = convert(position, Type::I32) & 7;
    const Reg field = low_mask(bits) << shift;
    const Reg element = builder_.extract(stored, lane, 1) << shift;
    merge(address + shr_unsigned(position, 3), field, element);
    if (bits == 6) {
      merge(address + shr_unsigned(position + (bits - 1), 3), shr_unsigned(field, 8),
            shr_unsigned(element, 8));
    }
  }
}

}  // namespace nybble::kernel
