#include "kernel/interpreter/steps.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace nybble::kernel {
namespace {

constexpr int kFrameAlignment = 64;
constexpr int kStackFrameBytes = 16 << 10;

template <class T>
T* at(std::byte* frame, int32_t offset) {
  return reinterpret_cast<T*>(frame + offset);
}

// Handlers that only move lanes. L is an unsigned integer of a lane's size.
template <class L>
struct Moves {
  static const Step* constant(const Step* s, std::byte* frame) {
    std::fill_n(at<L>(frame, s->result), s->lanes, static_cast<L>(s->immediate));
    return s + 1;
  }
  static const Step* lane_numbers(const Step* s, std::byte* frame) {
    for (int i = 0; i < s->lanes; ++i) at<L>(frame, s->result)[i] = i;
    return s + 1;
  }
  static const Step* splat(const Step* s, std::byte* frame) {
    std::fill_n(at<L>(frame, s->result), s->lanes, *at<L>(frame, s->a));
    return s + 1;
  }
  static const Step* extract(const Step* s, std::byte* frame) {
    const L* from = at<L>(frame, s->a) + s->immediate;
    for (int i = 0; i < s->lanes; ++i) at<L>(frame, s->result)[i] = from[i * s->stride];
    return s + 1;
  }
  static const Step* insert(const Step* s, std::byte* frame) {
    std::copy_n(at<L>(frame, s->a), s->lanes, at<L>(frame, s->result));
    std::copy_n(at<L>(frame, s->b), s->part_lanes, at<L>(frame, s->result) + s->immediate);
    return s + 1;
  }
};

// L is a lane, and M an element in memory.
template <class L, class M>
struct Accesses {
  static L read(const std::byte* address, int64_t index) {
    M value;
    std::memcpy(&value, address + index * int64_t{sizeof(M)}, sizeof(M));
    return value;
  }
  static void write(std::byte* address, int64_t index, M value) {
    std::memcpy(address + index * int64_t{sizeof(M)}, &value, sizeof(M));
  }

  static const Step* load(const Step* s, std::byte* frame) {
    const std::byte* address = *at<std::byte*>(frame, s->a);
    L* __restrict result = at<L>(frame, s->result);
    if (sizeof(L) == sizeof(M) && s->stride == 1 && s->lanes > 1) {
      std::memcpy(result, address, s->lanes * sizeof(L));
    } else {
      for (int i = 0; i < s->lanes; ++i) result[i] = read(address, i * s->stride);
    }
    return s + 1;
  }
  static const Step* masked_load(const Step* s, std::byte* frame) {
    const std::byte* address = *at<std::byte*>(frame, s->a);
    for (int i = 0; i < s->lanes; ++i) {
      const bool wanted = at<int32_t>(frame, s->b)[i] != 0;
      at<L>(frame, s->result)[i] = wanted ? read(address, i * s->stride) : 0;
    }
    return s + 1;
  }
  template <class Index>
  static const Step* gather(const Step* s, std::byte* frame) {
    const std::byte* address = *at<std::byte*>(frame, s->a);
    for (int i = 0; i < s->lanes; ++i) {
      at<L>(frame, s->result)[i] = read(address, at<Index>(frame, s->b)[i]);
    }
    return s + 1;
  }
  static const Step* store(const Step* s, std::byte* frame) {
    std::byte* address = *at<std::byte*>(frame, s->a);
    const L* values = at<L>(frame, s->b);
    if (sizeof(L) == sizeof(M) && s->stride == 1 && s->lanes > 1) {
      std::memcpy(address, values, s->lanes * sizeof(L));
    } else {
      for (int i = 0; i < s->lanes; ++i) write(address, i * s->stride, static_cast<M>(values[i]));
    }
    return s + 1;
  }

  static Handler choose(const Instruction& instruction, const Code& code) {
    const int32_t second = instruction.operands[1];
    if (instruction.prim == Prim::Store) return store;
    if (instruction.prim == Prim::Load) return second == kNone ? load : masked_load;
    return code[second].type == Type::I64 ? gather<int64_t> : gather<int32_t>;
  }
};

Handler access_handler(const Instruction& instruction, const Code& code) {
  if (instruction.width == 8) return Accesses<uint32_t, uint8_t>::choose(instruction, code);
  if (instruction.width == 16) return Accesses<uint32_t, uint16_t>::choose(instruction, code);
  if (instruction.width == 32) return Accesses<uint32_t, uint32_t>::choose(instruction, code);
  return Accesses<uint64_t, uint64_t>::choose(instruction, code);
}

const Step* argument(const Step* s, std::byte* frame) {
  *at<std::byte*>(frame, s->result) = at<Call>(frame, 0)->arguments[s->immediate];
  return s + 1;
}

const Step* any(const Step* s, std::byte* frame) {
  int32_t found = 0;
  for (int i = 0; i < s->part_lanes; ++i) found |= at<int32_t>(frame, s->a)[i];
  *at<int32_t>(frame, s->result) = found;
  return s + 1;
}

const Step* call(const Step* s, std::byte* frame) {
  const LaneFunction function = lane_function(s->immediate);
  for (int i = 0; i < s->lanes; ++i) {
    at<double>(frame, s->result)[i] =
        function(at<double>(frame, s->a)[i], at<double>(frame, s->b)[i]);
  }
  return s + 1;
}

const Step* call_out(const Step* s, std::byte* frame) {
  *at<int64_t>(frame, s->result) = (**at<const CallOut*>(frame, s->a))(*at<int64_t>(frame, s->b));
  return s + 1;
}

const Step* enter_loop(const Step* s, std::byte* frame) {
  const int64_t counter = *at<int64_t>(frame, s->result) = *at<int64_t>(frame, s->a);
  return s + (counter < *at<int64_t>(frame, s->b) ? 1 : s->immediate);
}

const Step* next_iteration(const Step* s, std::byte* frame) {
  return s + (++*at<int64_t>(frame, s->result) < *at<int64_t>(frame, s->b) ? s->immediate : 1);
}

const Step* jump(const Step* s, std::byte* /*frame*/) { return s + s->immediate; }

const Step* jump_unless(const Step* s, std::byte* frame) {
  return s + (*at<int32_t>(frame, s->a) != 0 ? 1 : s->immediate);
}

const Step* stop(const Step* /*step*/, std::byte* /*frame*/) { return nullptr; }

class Translator {
 public:
  explicit Translator(const Code& code) : places(code.size()), code_(code) {
    steps.reserve(code.size() + 1);
    for (size_t id = 0; id < code.size(); ++id) {
      places[id].step = static_cast<int32_t>(steps.size());
      translate(code[id], places[id].offset);
    }
    steps.push_back({.handler = stop});
  }

  std::vector<Step> steps;
  std::vector<Steps::Place> places;
  int64_t frame_bytes = kFrameAlignment;

 private:
  struct OpenBlock {
    Prim prim;
    size_t start;
    size_t exit;  // The step that jumps past the block.
  };

  void translate(const Instruction& instruction, int32_t& offset) {
    const auto& [prim, type, lanes, width, operands, immediate, stride] = instruction;
    const auto operand = [&](int i) {
      return instruction.operands[i] == kNone ? 0 : places[instruction.operands[i]].offset;
    };
    if (prim == Prim::Begin || prim == Prim::End) {
      offset = prim == Prim::Begin ? offsetof(Call, begin) : offsetof(Call, end);
      return;
    }
    if (prim == Prim::Close) return close();
    if (prim == Prim::Repeat) return open_.push_back({prim, steps.size(), 0});
    offset = static_cast<int32_t>(frame_bytes);
    frame_bytes += round_up(lanes, kLaneChunk) * lane_bytes(type);

    Step step{nullptr,    nullptr, offset, operand(0), operand(1),
              operand(2), lanes,   0,      immediate,  stride};
    if (lane_bytes(type) == 8) {
      bind<Moves<uint64_t>>(instruction, step);
    } else {
      bind<Moves<uint32_t>>(instruction, step);
    }
    steps.push_back(step);
  }

  template <class Move>
  void bind(const Instruction& instruction, Step& step) {
    const auto operand = [&](int i) -> const Instruction& {
      return code_[instruction.operands[i]];
    };
    const auto copy = [&] {
      return lane_op(Prim::Bitcast, instruction.type, instruction.type, step.lanes);
    };
    switch (instruction.prim) {
      case Prim::Constant:
        if (instruction.type == Type::Mask) step.immediate = -step.immediate;
        step.handler = Move::constant;
        return;
      case Prim::Argument:
        step.handler = argument;
        return;
      case Prim::Lanes:
        step.handler = Move::lane_numbers;
        return;
      case Prim::Splat:
        step.handler = Move::splat;
        return;
      case Prim::Extract:
        step.handler = Move::extract;
        return;
      case Prim::Insert:
        step.part_lanes = operand(1).lanes;
        step.handler = Move::insert;
        return;
      case Prim::Any:
        step.part_lanes = operand(0).lanes;
        step.handler = any;
        return;
      case Prim::Call:
        step.handler = call;
        return;
      case Prim::CallOut:
        step.handler = call_out;
        return;
      case Prim::Load:
      case Prim::Gather:
      case Prim::Store:
        step.handler = access_handler(instruction, code_);
        return;
      case Prim::Set:
        step.result = std::exchange(step.a, step.b);
        [[fallthrough]];
      case Prim::Variable:
      case Prim::Get:
        step.lane_op = copy();
        return;
      case Prim::Loop:
      case Prim::If:
        step.handler = instruction.prim == Prim::Loop ? enter_loop : jump_unless;
        open_.push_back({instruction.prim, steps.size() + 1, steps.size()});
        return;
      case Prim::ExitUnless:
        step.handler = jump_unless;
        open_.back().exit = steps.size();
        return;
      default:
        step.lane_op = lane_op(instruction.prim, instruction.type,
                               operand(instruction.prim == Prim::Select ? 1 : 0).type, step.lanes);
    }
  }

  void close() {
    const OpenBlock block = open_.back();
    open_.pop_back();
    if (block.prim != Prim::If) {
      Step back = steps[block.exit];
      back.handler = block.prim == Prim::Loop ? next_iteration : jump;
      back.immediate = static_cast<int64_t>(block.start - steps.size());
      steps.push_back(back);
    }
    steps[block.exit].immediate = static_cast<int64_t>(steps.size() - block.exit);
  }

  const Code& code_;
  std::vector<OpenBlock> open_;
};

}  // namespace

Steps steps_of(const Code& code) {
  Translator translated(code);
  return {std::move(translated.steps), std::move(translated.places), translated.frame_bytes};
}

void with_frame(int64_t bytes, const Call& call, FunctionRef<void(std::byte* frame)> run) {
  alignas(kFrameAlignment) std::byte on_stack[kStackFrameBytes];
  const Memory on_heap = bytes > kStackFrameBytes ? Memory::allocate(bytes) : Memory();
  std::byte* frame = on_heap ? on_heap.data() : on_stack;
  new (frame) Call(call);
  run(frame);
}

}  // namespace nybble::kernel
