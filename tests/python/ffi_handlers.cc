// Handlers as a user writes them, with the headers that jaxlib ships. test_ffi.py builds them.
#include <optional>
#include <string>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using Input = ffi::Buffer<ffi::F32>;
using Output = ffi::ResultBuffer<ffi::F32>;

ffi::Error affine(Input x, Output y, float scale, ffi::Span<const int32_t> offsets,
                  std::string_view mode, ffi::Dictionary extra) {
  if (mode != "add") return ffi::Error::InvalidArgument("unknown mode " + std::string(mode));
  const float sign = extra.get<bool>("negate").value() ? -1 : 1;
  for (size_t i = 0; i < x.element_count(); ++i) {
    y->typed_data()[i] = sign * (scale * x.typed_data()[i] + offsets[i % offsets.size()]);
  }
  return ffi::Error::Success();
}

ffi::Future increment_later(ffi::ThreadPool pool, Input /*x*/, Output y) {
  ffi::Promise promise;
  ffi::Future future(promise);
  pool.Schedule([promise, y]() mutable {
    y->typed_data()[0] += 1;
    promise.SetAvailable();
  });
  return future;
}

struct Counter {
  static inline ffi::TypeId id;
  float next;
};

ffi::ErrorOr<std::unique_ptr<Counter>> make_counter(float first) {
  return std::make_unique<Counter>(Counter{first});
}

ffi::Error count(Counter* counter, Output y, float /*first*/) {
  y->typed_data()[0] = counter->next++;
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(Affine, affine,
                              ffi::Ffi::Bind()
                                  .Arg<Input>()
                                  .Ret<Input>()
                                  .Attr<float>("scale")
                                  .Attr<ffi::Span<const int32_t>>("offsets")
                                  .Attr<std::string_view>("mode")
                                  .Attr<ffi::Dictionary>("extra"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(IncrementLater, increment_later,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Input>().Ret<Input>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(MakeCounter, make_counter,
                              ffi::Ffi::BindInstantiate().Attr<float>("first"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Count, count, ffi::Ffi::Bind().Ctx<ffi::State<Counter>>().Ret<Input>().Attr<float>("first"));

extern "C" void* counter_id() { return &Counter::id; }
extern "C" void* counter_info() {
  static auto info = ffi::MakeTypeInfo<Counter>();
  return &info;
}

// From before the typed FFI. It gives x + 1 and -x, or fails with its opaque string.
extern "C" void untyped(float** out, const float** in, const char* opaque, size_t size,
                        std::optional<std::string>* status) {
  if (size > 0) status->emplace(opaque, size);
  *out[0] = *in[0] + 1;
  *out[1] = -*in[0];
}
