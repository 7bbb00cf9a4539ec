#include "kernel/quick/quick_code.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/idle_memory.h"
#include "base/machine.h"
#include "base/os/pages.h"
#include "kernel/quick/site.h"

namespace nybble::kernel {
namespace quick {
namespace {

// The function takes the frame.
class Writer {
 public:
  Writer(const Code& code, const Steps& steps) : code_(code), steps_(steps) {
    out_.raw({0xf3, 0x0f, 0x1e, 0xfa, 0x53});  // endbr64, push rbx
    out_.load(Rbx, {Rdi});
    for (int id = 0; id < code.size(); ++id) write({code[id], code, out_, values_, id});
    leave_vectors();
    out_.raw({0x5b, 0xc3});  // pop rbx, ret
  }

  const std::vector<uint8_t>& bytes() const { return out_.bytes(); }
  double interpreted_share() const { return interpreted_ / (all_ + 1); }
  double scalar_share() const { return scalar_ / (all_ + 1); }

 private:
  struct Block {
    int id;
    size_t start;
    size_t exit;    // The jump past it.
    double weight;  // A guess at how often it runs.
  };

  void write(const Site& site) {
    values_.start(site.id);
    if (site.prim == Prim::Begin || site.prim == Prim::End) return;
    if (site.prim >= Prim::Loop) return control(site);
    const double work = weight() * site.slices();
    all_ += work;
    if (site.lanes == 1) scalar_ += work;
    if (emit_scalar(site) || emit_lanewise(site) || emit_move(site)) return;
    interpreted_ += work;
    call(steps_.steps[steps_.places[site.id].step]);
  }

  double weight() const { return open_.empty() ? 1 : open_.back().weight; }

  void leave_vectors() { out_.raw({0xc5, 0xf8, 0x77}); }  // vzeroupper

  void call(const Step& step) {
    constexpr int kAddressOf = 0x8d;
    values_.forget_all();
    leave_vectors();
    if (step.lane_op != nullptr) {
      for (const auto [reg, offset] :
           {std::pair(Rdi, step.result), {Rsi, step.a}, {Rdx, step.b}, {Rcx, step.c}}) {
        out_.integer(kAddressOf, true, reg, memory(Rbx, offset));
      }
      out_.set(R8, step.lanes);
      out_.set(Rax, reinterpret_cast<uintptr_t>(step.lane_op));
    } else {
      out_.set(Rdi, reinterpret_cast<uintptr_t>(&step));
      out_.load(Rsi, {Rbx});
      out_.set(Rax, reinterpret_cast<uintptr_t>(step.handler));
    }
    out_.integer(0xff, false, 2, {Rax});  // call
  }

  // Stores Rax as a loop's counter, and compares it with the end.
  void count(int loop) {
    out_.store(values_.home(loop), Rax);
    out_.integer(0x3b, true, Rax, values_.home(code_[loop].operands[1]));
  }

  size_t jump_unless(int condition) {
    out_.load(Rax, values_.freshest(condition), false);
    out_.integer(0x85, false, Rax, {Rax});  // test
    return out_.jump(Equal);
  }

  void control(const Site& site) {
    constexpr double kTrips = 8;
    values_.forget_all();
    if (site.prim == Prim::Close) return close();
    if (site.prim == Prim::ExitUnless) {
      open_.back().exit = jump_unless(site.operands[0]);
      return;
    }
    size_t exit = 0;
    if (site.prim == Prim::If) exit = jump_unless(site.operands[0]);
    if (site.prim == Prim::Loop) {
      out_.load(Rax, values_.home(site.operands[0]));
      count(site.id);
      exit = out_.jump(GreaterEqual);
    }
    const double factor = site.prim == Prim::If ? 1 / kTrips : kTrips;
    open_.push_back({site.id, out_.here(), exit, std::min(weight() * factor, 1e30)});
  }

  void close() {
    const Block block = open_.back();
    open_.pop_back();
    if (code_[block.id].prim == Prim::Repeat) out_.aim(out_.jump({}), block.start);
    if (code_[block.id].prim == Prim::Loop) {
      out_.load(Rax, values_.home(block.id));
      out_.integer(0xff, true, 0, {Rax});  // inc
      count(block.id);
      out_.aim(out_.jump(Less), block.start);
    }
    out_.aim(block.exit, out_.here());
  }

  const Code& code_;
  const Steps& steps_;
  Assembler out_;
  Values values_{code_, steps_, out_};
  std::vector<Block> open_;
  double all_ = 0;
  double interpreted_ = 0;
  double scalar_ = 0;
};

}  // namespace
}  // namespace quick

bool QuickCode::is_supported() { return supported_isa() >= Isa::Avx2; }

QuickCode::QuickCode(const Code& code) : steps_(steps_of(code)) {
  const quick::Writer writer(code, steps_);
  interpreted_share_ = writer.interpreted_share();
  scalar_share_ = writer.scalar_share();
  size_ = std::ssize(writer.bytes());
  pages_ = map_pages(size_);
  if (pages_ == nullptr) fail(ErrorCode::ResourceExhausted, "cannot map memory for a kernel");
  std::memcpy(pages_, writer.bytes().data(), size_);
  try {
    os::make_executable(pages_, size_);
  } catch (...) {
    os::unmap_pages(pages_, size_);
    throw;
  }
}

QuickCode::~QuickCode() { os::unmap_pages(pages_, size_); }

void QuickCode::run(std::byte* const* arguments, int64_t begin, int64_t end) const {
  with_frame(steps_.frame_bytes, {arguments, begin, end},
             [&](std::byte* frame) { reinterpret_cast<void (*)(std::byte*)>(pages_)(frame); });
}

}  // namespace nybble::kernel
