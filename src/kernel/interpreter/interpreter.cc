#include "kernel/interpreter/interpreter.h"

namespace nybble::kernel {

Interpreter::Interpreter(const Code& code) {
  Steps made = steps_of(code);
  steps_ = std::move(made.steps);
  frame_bytes_ = made.frame_bytes;
}

void Interpreter::run(std::byte* const* arguments, int64_t begin, int64_t end) const {
  with_frame(frame_bytes_, {arguments, begin, end}, [&](std::byte* frame) {
    for (const Step* step = steps_.data(); step != nullptr;) {
      if (step->lane_op != nullptr) {
        step->lane_op(frame + step->result, frame + step->a, frame + step->b, frame + step->c,
                      step->lanes);
        ++step;
      } else {
        step = step->handler(step, frame);
      }
    }
  });
}

}  // namespace nybble::kernel
