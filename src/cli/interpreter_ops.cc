#include "cli/interpreter_ops.h"

#include "cli/tensor_text.h"
#include "ir/routine.h"
#include "reader/import/site.h"

namespace nybble::cli {
namespace {

using reader::Quantized;
using reader::Site;

class Print final : public ir::Routine {
 public:
  explicit Print(Shape shape) : shape_(std::move(shape)) {}

  std::string describe() const override { return "print"; }
  double flops() const override { return 0; }
  bool has_effects() const override { return true; }
  void run(const ir::RoutineCall& call) const override {
    fmt::print("{}\n", tensor_text({shape_, Memory::copy_of(call.inputs[0], shape_.bytes())}));
    *call.outputs[0] = std::byte{1};
  }

 private:
  Shape shape_;
};

ir::Values import_print(Site& site) {
  ir::call_routine(site.builder, std::make_shared<Print>(site.operand().shape()), site.operands,
                   {{ElementType::Bool, {}}});
  return {};
}

constexpr reader::OpImporter kImporters[] = {
    {"interpreter.print", 1, import_print},
    {"interpreter.probe", 1, reader::import_identity, Quantized::Stored},
};

}  // namespace

reader::OpImporters interpreter_importers() { return kImporters; }

}  // namespace nybble::cli
