// Custom calls that need no code of their own.
#include "ir/routine.h"
#include "reader/import/site.h"

namespace nybble::reader {
namespace {

using ir::Values;

// Uninitialised by contract. Zeros keep runs repeatable.
Values import_allocate(Site& site) {
  Values buffers;
  for (const Shape& shape : site.result_shapes()) buffers.push_back(site.builder.splat(shape, 0));
  return buffers;
}

// What jax.export assumes of symbolic dimensions. {N} in the message stands for operand N + 1.
Values import_shape_assertion(Site& site) {
  const auto scalar = [&](size_t index) {
    require(site.operand(index).rank() == 0, "expected scalars");
    return constant_integers(site.operand(index), "the operands of a shape assertion")[0];
  };
  if (scalar(0) != 0) return {};
  std::string message(site.attributes.string("error_message"));
  for (size_t i = 1; i < site.operands.size(); ++i) {
    const std::string field = fmt::format("{{{}}}", i - 1);
    for (size_t at = message.find(field); at != std::string::npos; at = message.find(field, at)) {
      message.replace(at, field.size(), std::to_string(scalar(i)));
    }
  }
  invalid("{}", message);
}

// Does nothing, but keeps its operands computed.
class Sink final : public ir::Routine {
 public:
  std::string describe() const override { return "custom_call dce_sink"; }
  void run(const ir::RoutineCall& /*call*/) const override {}
  double flops() const override { return 0; }
  bool has_effects() const override { return true; }
};

Values import_sink(Site& site) {
  return ir::call_routine(site.builder, std::make_shared<Sink>(), site.operands, {});
}

constexpr OpImporter kImporters[] = {
    {"custom_call AllocateBuffer", 0, import_allocate, Quantized::Stored},
    {"custom_call CreateBuffer", 0, import_allocate, Quantized::Stored},
    {"custom_call LayoutConstraint", 1, import_identity, Quantized::Stored},
    {"custom_call MoveToDevice", 1, import_identity, Quantized::Stored},
    {"custom_call MoveToHost", 1, import_identity, Quantized::Stored},
    {"custom_call Pin", 1, import_identity, Quantized::Stored},
    {"custom_call Unpin", 1, import_identity, Quantized::Stored},
    {"custom_call annotate_device_placement", kVariadic, import_identity, Quantized::Stored},
    {"custom_call dce_sink", kVariadic, import_sink, Quantized::Stored},
    {"custom_call shape_assertion", kVariadic, import_shape_assertion},
};

}  // namespace

OpImporters custom_call_importers() { return kImporters; }

}  // namespace nybble::reader
