// Scalar integers go from the frame, or from Rdx if they are new, through Rax and back. They are
// mostly addresses.
#include <algorithm>

#include "kernel/quick/site.h"

namespace nybble::kernel::quick {
namespace {

constexpr int kCompare = 0x3b;
constexpr int kMoveIf = 0x0f40;
constexpr int kUnary = 0xf7;  // The place of a register tells which op.

class Scalar {
 public:
  explicit Scalar(const Site& site) : site_(site), out_(site.out) {}

  // Leaves the result in Rax.
  bool compute() const {
    if (std::ranges::any_of(site_.operands, [&](int id) { return site_.values.is_in_rax(id); }))
      out_.load(Rdx, {Rax});
    switch (site_.prim) {
      case Prim::Add:
        return binary(0x03);
      case Prim::Sub:
        return binary(0x2b);
      case Prim::Mul:
        return binary(0x0faf);
      case Prim::And:
        return binary(0x23);
      case Prim::Or:
        return binary(0x0b);
      case Prim::Xor:
        return binary(0x33);
      case Prim::Shl:
        return shift(4);
      case Prim::ShrUnsigned:
        return shift(5);
      case Prim::ShrSigned:
        return shift(7);
      case Prim::Min:
        return replace_if(Greater);
      case Prim::Max:
        return replace_if(Less);
      case Prim::Equal:
        return compare(Equal);
      case Prim::NotEqual:
        return compare(NotEqual);
      case Prim::Less:
        return compare(Less);
      case Prim::LessEqual:
        return compare(LessEqual);
      case Prim::LessUnsigned:
        return compare(Below);
      case Prim::Select:
        return select();
      case Prim::Convert:
      case Prim::ConvertUnsigned:
        return convert();
      case Prim::Get:
      case Prim::Variable:
        return read(Rax, 0);
      case Prim::Load:
        return site_.operands[1] == kNone && load();
      case Prim::Argument:
        out_.load(Rax, memory(Rbx, offsetof(Call, arguments)));
        out_.load(Rax, memory(Rax, 8 * site_.immediate));
        return true;
      default:
        return false;
    }
  }

 private:
  bool is_64(int position) const { return site_.operand(position).type == Type::I64; }
  Operand at(int position) const {
    const int id = site_.operands[position];
    return site_.values.is_in_rax(id) ? Operand{Rdx} : site_.values.stored(id);
  }

  bool read(Gpr to, int position) const {
    out_.load(to, at(position), is_64(position));
    return true;
  }

  bool binary(int opcode) const {
    read(Rax, 0);
    out_.integer(opcode, is_64(0), Rax, at(1));
    return true;
  }

  bool shift(int kind) const {
    read(Rax, 0);
    read(Rcx, 1);
    out_.integer(0xd3, is_64(0), kind, {Rax});
    return true;
  }

  bool replace_if(Condition condition) const {
    binary(kCompare);
    out_.integer(kMoveIf | condition, is_64(0), Rax, at(1));
    return true;
  }

  bool compare(Condition condition) const {
    binary(kCompare);
    out_.integer(0x0f90 | condition, false, 0, {Rax});  // setcc
    out_.integer(0x0fb6, false, Rax, {Rax});            // movzx
    out_.integer(kUnary, false, 3, {Rax});              // neg
    return true;
  }

  bool select() const {
    read(Rcx, 0);
    read(Rax, 1);
    out_.integer(0x85, false, Rcx, {Rcx});  // test
    out_.integer(kMoveIf | Equal, is_64(1), Rax, at(2));
    return true;
  }

  bool convert() const {
    read(Rax, 0);
    if (site_.operand(0).type == Type::Mask) {
      out_.integer(kUnary, false, 3, {Rax});  // neg
    } else if (site_.prim == Prim::Convert && site_.is_64()) {
      out_.integer(0x63, true, Rax, {Rax});  // movsxd
    }
    return true;
  }

  bool load() const {
    read(Rax, 0);
    const int opcode = site_.width == 8 ? 0x0fb6 : site_.width == 16 ? 0x0fb7 : 0x8b;
    out_.integer(opcode, site_.width == 64, Rax, memory(Rax, 0));
    return true;
  }

  const Site& site_;
  Assembler& out_;
};

bool is_on_scalar_integers(const Instruction& in, const Code& code) {
  const auto is_such = [](const Instruction& x) { return x.lanes == 1 && !is_float(x.type); };
  return is_such(in) &&
         std::ranges::all_of(in.operands, [&](int id) { return id == kNone || is_such(code[id]); });
}

// Whether just the next instruction wants the result, and takes it from Rax.
bool needs_no_home(const Site& site) {
  if (site.prim == Prim::Variable || site.values.last_use(site.id) != site.id + 1) return false;
  constexpr Prim kTakers[] = {Prim::Add,      Prim::Sub,  Prim::Mul,          Prim::Min,
                              Prim::Max,      Prim::And,  Prim::Or,           Prim::Equal,
                              Prim::NotEqual, Prim::Less, Prim::LessUnsigned, Prim::Select,
                              Prim::Convert,  Prim::If,   Prim::ExitUnless};
  const Instruction& next = site.code[site.id + 1];
  const bool is_plain_load = next.prim == Prim::Load && next.operands[1] == kNone;
  return is_on_scalar_integers(next, site.code) &&
         (is_plain_load || std::ranges::count(kTakers, next.prim) > 0);
}

}  // namespace

bool emit_scalar(const Site& site) {
  if (!is_on_scalar_integers(site, site.code)) return false;
  if (site.prim == Prim::Set) {
    site.out.load(Rax, site.values.stored(site.operands[1]), site.is_64());
  } else if (!Scalar(site).compute()) {
    return false;
  }
  const int target = site.prim == Prim::Set ? site.operands[0] : site.id;
  if (!needs_no_home(site)) site.out.store(site.values.home(target), Rax, site.is_64());
  if (site.prim != Prim::Variable) site.values.leave_in_rax();
  return true;
}

}  // namespace nybble::kernel::quick
