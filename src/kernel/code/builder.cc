#include "kernel/code/builder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "base/arithmetic.h"
#include "kernel/code/lane_ops.h"

namespace nybble::kernel {
namespace {

struct InstructionHash {
  size_t operator()(const Instruction& instruction) const { return hash(instruction); }
};

bool is_commutative(Prim prim) {
  return prim == Prim::Add || prim == Prim::Mul || prim == Prim::And || prim == Prim::Or ||
         prim == Prim::Xor;
}

uint64_t fold(Prim prim, Type type, const std::array<Reg, 3>& operands) {
  alignas(64) uint64_t lanes[4][kLaneChunk] = {};
  for (int i = 0; i < 3 && operands[i]; ++i) {
    const uint64_t bits = *operands[i].constant_bits();
    lanes[i][0] = operands[i].type() == Type::Mask ? -bits : bits;
  }
  const Type operand = operands[prim == Prim::Select ? 1 : 0].type();
  lane_op(prim, type, operand, 1)(lanes[3], lanes[0], lanes[1], lanes[2], 1);
  return lanes[3][0];
}

// The operand that equals `a prim b`, for an integer or mask constant b.
Reg apply_identity(Prim prim, Reg a, Reg b) {
  const uint64_t bits = *b.constant_bits();
  const bool all_ones = bits == low_mask(bit_width(b.type()));
  switch (prim) {
    case Prim::Add:
    case Prim::Sub:
    case Prim::Xor:
    case Prim::Shl:
    case Prim::ShrSigned:
    case Prim::ShrUnsigned:
      return bits == 0 ? a : Reg();
    case Prim::Mul:
      return bits == 1 ? a : bits == 0 ? b : Reg();
    case Prim::And:
      return all_ones ? a : bits == 0 ? b : Reg();
    case Prim::Or:
      return bits == 0 ? a : all_ones ? b : Reg();
    default:
      return {};
  }
}

// `a prim b` for a constant b, if a mask chooses a from two constants, as it does a branch's index.
Reg compare_choice(Prim prim, Reg a, Reg b) {
  Builder& builder = *a.builder;
  const Instruction choice = builder.instruction(a);
  if (choice.prim != Prim::Select || choice.type == Type::Mask) return {};
  const auto [mask, on_true, on_false] = choice.operands;
  if (!Reg{&builder, on_true}.constant_bits() || !Reg{&builder, on_false}.constant_bits())
    return {};
  const bool if_true = fold(prim, Type::Mask, {Reg{&builder, on_true}, b}) != 0;
  const Reg otherwise =
      builder.constant_bits(Type::Mask, fold(prim, Type::Mask, {Reg{&builder, on_false}, b}));
  if (if_true == (otherwise.constant_bits() != 0)) return otherwise;
  return builder.emit(Prim::Xor, Type::Mask, {&builder, mask}, otherwise);
}

}  // namespace

struct Builder::State {
  struct Block {
    std::vector<int> body;
    int depth = 0;
    bool open = true;
    bool conditional = false;  // Nothing is hoisted out of it.
    bool fenced = false;       // No load is hoisted out of it.
  };
  struct Entry {
    Instruction instruction;
    int block = 0;
    int body = kNone;  // The block of a Loop, Repeat or If.
    int epoch = 0;     // Of a load.
  };

  std::vector<Entry> entries;
  std::vector<Block> blocks = {Block()};
  std::vector<int> open = {0};
  std::unordered_map<Instruction, int, InstructionHash> known;
  int epoch = 0;

  int create(const Instruction& instruction, int block) {
    entries.push_back({instruction, block, kNone, epoch});
    return static_cast<int>(entries.size()) - 1;
  }

  int append(const Instruction& instruction, int block) {
    return blocks[block].body.emplace_back(create(instruction, block));
  }

  int depth_of(const Instruction& instruction) const {
    int depth = 0;
    for (const int32_t operand : instruction.operands) {
      if (operand == kNone) continue;
      const Block& block = blocks[entries[operand].block];
      if (!block.open) internal_error("a kernel value is used outside its block");
      depth = std::max(depth, block.depth);
    }
    return depth;
  }

  int effect(const Instruction& instruction) {
    depth_of(instruction);
    return append(instruction, open.back());
  }

  // Places a value in the outermost block that can compute it.
  int pure(const Instruction& instruction) {
    const bool loads = instruction.prim == Prim::Load || instruction.prim == Prim::Gather;
    const auto [found, is_new] = known.try_emplace(instruction);
    if (!is_new) {
      const Entry& entry = entries[found->second];
      if (blocks[entry.block].open && (!loads || entry.epoch == epoch)) return found->second;
    }
    const int least = depth_of(instruction);
    int depth = instruction.operands[0] == kNone ? 0 : static_cast<int>(open.size()) - 1;
    while (depth > least && !blocks[open[depth]].conditional &&
           !(loads && blocks[open[depth]].fenced)) {
      --depth;
    }
    return found->second = append(instruction, open[depth]);
  }

  // The head joins its own block last, after whatever is hoisted out of its body.
  void nest(const Instruction& head, FunctionRef<void(int)> body) {
    depth_of(head);
    const int block = static_cast<int>(blocks.size());
    blocks.push_back({{}, static_cast<int>(open.size()), true, head.prim == Prim::If});
    open.push_back(block);
    const int id = create(head, block);
    entries[id].body = block;
    body(id);
    if (head.prim == Prim::Loop && !blocks[block].fenced)
      entries[id].instruction.immediate = kUnfenced;
    blocks[block].open = false;
    open.pop_back();
    blocks[open.back()].body.push_back(id);
  }

  // Stores and calls out, and whatever decides what they do.
  std::vector<bool> find_live() const {
    std::vector<std::vector<int>> needs(entries.size());
    std::vector<int> head(blocks.size(), kNone);
    std::vector<int> pending;
    for (int id = 0; id < entries.size(); ++id) {
      const Entry& entry = entries[id];
      if (entry.body != kNone) head[entry.body] = id;
      if (entry.instruction.prim == Prim::Store || entry.instruction.prim == Prim::CallOut)
        pending.push_back(id);
      if (entry.instruction.prim == Prim::Set) needs[entry.instruction.operands[0]].push_back(id);
      if (entry.instruction.prim == Prim::ExitUnless) needs[head[entry.block]].push_back(id);
    }
    std::vector<int> parent(entries.size(), kNone);
    for (int block = 0; block < blocks.size(); ++block) {
      for (const int id : blocks[block].body) parent[id] = head[block];
    }
    std::vector<bool> live(entries.size());
    while (!pending.empty()) {
      const int id = pending.back();
      pending.pop_back();
      if (id == kNone || live[id]) continue;
      live[id] = true;
      pending.push_back(parent[id]);
      pending.insert(pending.end(), needs[id].begin(), needs[id].end());
      for (const int32_t operand : entries[id].instruction.operands) pending.push_back(operand);
    }
    return live;
  }

  void write(int block, const std::vector<bool>& live, std::vector<int32_t>& positions,
             Code& code) const {
    for (const int id : blocks[block].body) {
      if (!live[id]) continue;
      positions[id] = static_cast<int32_t>(code.size());
      for (int32_t& operand : code.emplace_back(entries[id].instruction).operands) {
        if (operand != kNone) operand = positions[operand];
      }
      if (entries[id].body == kNone) continue;
      write(entries[id].body, live, positions, code);
      code.push_back({Prim::Close});
    }
  }
};

Type Reg::type() const { return builder->instruction(*this).type; }

int Reg::lanes() const { return builder->instruction(*this).lanes; }

std::optional<uint64_t> Reg::constant_bits() const {
  const Instruction& instruction = builder->instruction(*this);
  if (instruction.prim != Prim::Constant) return std::nullopt;
  return instruction.immediate;
}

Builder::Builder() : state_(std::make_unique<State>()) {}

Builder::~Builder() = default;

const Instruction& Builder::instruction(Reg value) const {
  return state_->entries[value.id].instruction;
}

bool Builder::is_valid(Reg value) const {
  return value && state_->blocks[state_->entries[value.id].block].open;
}

int Builder::size() const { return static_cast<int>(state_->entries.size()); }

Code Builder::finish() {
  Code code;
  std::vector<int32_t> positions(state_->entries.size());
  state_->write(0, state_->find_live(), positions, code);
  return code;
}

Reg Builder::constant(Type type, double value) {
  if (type == Type::F32)
    return constant_bits(type, std::bit_cast<uint32_t>(static_cast<float>(value)));
  if (type == Type::F64) return constant_bits(type, std::bit_cast<uint64_t>(value));
  return constant_bits(type,
                       value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value));
}

Reg Builder::constant_bits(Type type, uint64_t bits) {
  const auto immediate = static_cast<int64_t>(bits & low_mask(bit_width(type)));
  return {this, state_->pure({.prim = Prim::Constant, .type = type, .immediate = immediate})};
}

Reg Builder::argument(int position) {
  return {this, state_->pure({.prim = Prim::Argument, .immediate = position})};
}

Reg Builder::begin() { return {this, state_->pure({Prim::Begin})}; }

Reg Builder::end() { return {this, state_->pure({Prim::End})}; }

Reg Builder::lane_numbers(Type type, int lanes) {
  if (lanes == 1) return constant_bits(type, 0);
  return {this, state_->pure({Prim::Lanes, type, static_cast<uint8_t>(lanes)})};
}

Reg Builder::emit(Prim prim, Type type, Reg a, Reg b, Reg c) {
  if (prim == Prim::Any) {
    return a.lanes() == 1 ? a : Reg{this, state_->pure({prim, type, 1, 0, {a.id, kNone, kNone}})};
  }
  if (prim == Prim::Bitcast && instruction(a).prim == Prim::Bitcast)
    a.id = instruction(a).operands[0];
  const bool is_cast =
      prim == Prim::Convert || prim == Prim::ConvertUnsigned || prim == Prim::Bitcast;
  if (is_cast && a.type() == type) return a;
  if (is_commutative(prim) && a.constant_bits()) std::swap(a, b);
  if (prim == Prim::Xor && instruction(a).prim == Prim::Xor && instruction(a).operands[1] == b.id)
    return {this, instruction(a).operands[0]};

  std::array<Reg, 3> operands = {a, b, c};
  int lanes = 1;
  bool is_constant = true;
  for (Reg& operand : operands) {
    if (!operand) continue;
    if (operand.type() !=
        operands[prim == Prim::Select && &operand != operands.data() ? 1 : 0].type()) {
      internal_error("the operands of primitive {} differ in type", static_cast<int>(prim));
    }
    lanes = std::max(lanes, operand.lanes());
    is_constant &= operand.constant_bits().has_value();
    // What is the same in every lane is computed once.
    if (instruction(operand).prim == Prim::Splat) operand.id = instruction(operand).operands[0];
  }
  if (is_constant) return splat(constant_bits(type, fold(prim, type, operands)), lanes);
  if (type == Type::Mask && b && b.constant_bits()) {
    if (const Reg mask = compare_choice(prim, a, b)) return splat(mask, lanes);
  }
  if (prim == Prim::Select) {
    if (a.constant_bits() || b.id == c.id) return splat(a.constant_bits() == 0 ? c : b, lanes);
  } else if (b && !is_float(b.type()) && b.constant_bits()) {
    if (const Reg same = apply_identity(prim, a, b)) return splat(same, lanes);
  }

  int varying = 1;
  for (const Reg operand : operands) {
    if (operand && !operand.constant_bits()) varying = std::max(varying, operand.lanes());
  }
  Instruction made{prim, type, static_cast<uint8_t>(varying)};
  for (int i = 0; i < 3 && operands[i]; ++i) made.operands[i] = splat(operands[i], varying).id;
  return splat({this, state_->pure(made)}, lanes);
}

Reg Builder::splat(Reg value, int lanes) {
  if (value.lanes() == lanes) return value;
  Instruction made = instruction(value);
  if (made.prim != Prim::Constant && made.prim != Prim::Splat) {
    if (made.lanes != 1) internal_error("vectors of {} and {} lanes meet", value.lanes(), lanes);
    made = {Prim::Splat, made.type, 1, 0, {value.id, kNone, kNone}};
  }
  if (made.prim == Prim::Splat && lanes == 1) return {this, made.operands[0]};
  made.lanes = lanes;
  return {this, state_->pure(made)};
}

Reg Builder::extract(Reg value, int first, int lanes, int step) {
  const Prim source = instruction(value).prim;
  if (value.lanes() == 1 || source == Prim::Constant || source == Prim::Splat)
    return splat(value, lanes);
  if (first == 0 && lanes == value.lanes() && step == 1) return value;
  return {this, state_->pure({Prim::Extract,
                              value.type(),
                              static_cast<uint8_t>(lanes),
                              0,
                              {value.id, kNone, kNone},
                              first,
                              step})};
}

Reg Builder::insert(Reg value, Reg part, int first) {
  if (part.lanes() == value.lanes()) return part;
  return {this, state_->pure({Prim::Insert,
                              value.type(),
                              static_cast<uint8_t>(value.lanes()),
                              0,
                              {value.id, part.id, kNone},
                              first})};
}

Reg Builder::call(LaneFunction function, Reg a, Reg b) {
  const int lanes = std::max(a.lanes(), b.lanes());
  return {this, state_->pure({Prim::Call,
                              Type::F64,
                              static_cast<uint8_t>(lanes),
                              0,
                              {splat(a, lanes).id, splat(b, lanes).id, kNone},
                              name_of(function)})};
}

Reg Builder::load(Type type, int lanes, const Access& access, Reg mask) {
  return {this, state_->pure({Prim::Load,
                              type,
                              static_cast<uint8_t>(lanes),
                              static_cast<uint8_t>(access.width),
                              {access.address.id, mask ? splat(mask, lanes).id : kNone, kNone},
                              0,
                              lanes == 1 ? 1 : access.step})};
}

Reg Builder::gather(Type type, int width, Reg address, Reg indices) {
  return {this, state_->pure({Prim::Gather,
                              type,
                              static_cast<uint8_t>(indices.lanes()),
                              static_cast<uint8_t>(width),
                              {address.id, indices.id, kNone}})};
}

void Builder::store(const Access& access, Reg value) {
  state_->effect({Prim::Store,
                  value.type(),
                  static_cast<uint8_t>(value.lanes()),
                  static_cast<uint8_t>(access.width),
                  {access.address.id, value.id, kNone},
                  0,
                  value.lanes() == 1 ? 1 : access.step});
}

Reg Builder::call_out(Reg callee, Reg argument) {
  const Reg result{
      this, state_->effect({Prim::CallOut, Type::I64, 1, 0, {callee.id, argument.id, kNone}})};
  fence();
  return result;
}

void Builder::fence() {
  ++state_->epoch;
  for (const int block : state_->open) state_->blocks[block].fenced = true;
}

Reg Builder::variable(Reg initial) {
  return {this, state_->effect({Prim::Variable,
                                initial.type(),
                                static_cast<uint8_t>(initial.lanes()),
                                0,
                                {initial.id, kNone, kNone}})};
}

Reg Builder::get(Reg variable) {
  return {this, state_->effect({Prim::Get,
                                variable.type(),
                                static_cast<uint8_t>(variable.lanes()),
                                0,
                                {variable.id, kNone, kNone}})};
}

void Builder::set(Reg variable, Reg value) {
  if (value.type() != variable.type()) internal_error("a kernel variable changes type");
  state_->effect({Prim::Set,
                  variable.type(),
                  static_cast<uint8_t>(variable.lanes()),
                  0,
                  {variable.id, splat(value, variable.lanes()).id, kNone}});
}

void Builder::loop(Reg begin, Reg end, FunctionRef<void(Reg)> body) {
  state_->nest({Prim::Loop, Type::I64, 1, 0, {begin.id, end.id, kNone}},
               [&](int id) { body({this, id}); });
}

void Builder::repeat(FunctionRef<Reg()> body) {
  state_->nest({Prim::Repeat}, [&](int /*id*/) {
    state_->effect({Prim::ExitUnless, Type::Mask, 1, 0, {body().id, kNone, kNone}});
  });
}

void Builder::when(Reg condition, FunctionRef<void()> body, Odds odds) {
  if (const std::optional<uint64_t> known = condition.constant_bits()) {
    if (*known != 0) body();
    return;
  }
  state_->nest({Prim::If,
                Type::Mask,
                1,
                0,
                {splat(condition, 1).id, kNone, kNone},
                static_cast<int64_t>(odds)},
               [&](int /*id*/) { body(); });
}

Reg Builder::patch(Reg mask, Reg usual, FunctionRef<Reg()> rare) {
  if (const std::optional<uint64_t> known = mask.constant_bits(); known == 0) return usual;
  const Reg result = variable(splat(usual, std::max(usual.lanes(), mask.lanes())));
  when(
      emit(Prim::Any, Type::Mask, mask),
      [&] { set(result, emit(Prim::Select, usual.type(), mask, rare(), usual)); }, Odds::Rare);
  return get(result);
}

}  // namespace nybble::kernel
