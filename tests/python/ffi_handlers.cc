// Handlers as a user writes them, with the headers that jaxlib ships. test_ffi.py builds them.
#include <algorithm>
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

// y[0] is 0 if all three arrays are aligned to 64 bytes, and z[0] is x[1].
void measure_alignment(const float* x, float* y, float* z) {
  const auto bits = [](const void* data) { return reinterpret_cast<uintptr_t>(data); };
  y[0] = (bits(x) | bits(y) | bits(z)) % 64;
  z[0] = x[1];
}

ffi::Error misalignment(Input x, Output y, Output z) {
  measure_alignment(x.typed_data(), y->typed_data(), z->typed_data());
  return ffi::Error::Success();
}

ffi::Error ordinal(int32_t device, Input /*x*/, Output y) {
  y->typed_data()[0] = device;
  return ffi::Error::Success();
}

ffi::Error run_id(ffi::RunId id, ffi::ResultBuffer<ffi::S64> y) {
  y->typed_data()[0] = id.run_id;
  return ffi::Error::Success();
}

#if XLA_FFI_API_MINOR >= 6
ffi::Error place(ffi::LogicalDeviceInfo device, ffi::Dictionary options, Input /*x*/, Output y) {
  const int64_t all[] = {device.replica_id, device.partition_id, device.replica_count,
                         device.partition_count, static_cast<int64_t>(options.size())};
  std::copy(all, all + 5, y->typed_data());
  return ffi::Error::Success();
}

ffi::Error read_options(ffi::Dictionary options, Output y) {
  float* out = y->typed_data();
  out[0] = options.get<bool>("flag").value();
  out[1] = options.get<int64_t>("count").value();
  out[2] = options.get<float>("scale").value();
  out[3] = options.get<std::string_view>("text").value().size();
  out[4] = options.get<ffi::Span<const int64_t>>("list").value()[1];
  return ffi::Error::Success();
}

struct Absent {
  using Type = int;
  struct CExtension {
    XLA_FFI_Extension base;
  };
  static constexpr char kName[] = "Absent";
  static constexpr int64_t kExtensionType = 12345;
  static constexpr int32_t kMajorVersion = 0;
  static constexpr int32_t kMinorVersion = 1;
  template <class... Args>
  static Type Create(Args...) {
    return 0;
  }
};

ffi::Error extended(int /*extension*/, Output /*y*/) { return ffi::Error::Success(); }
#endif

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

XLA_FFI_DEFINE_HANDLER_SYMBOL(Misalignment, misalignment,
                              ffi::Ffi::Bind().Arg<Input>().Ret<Input>().Ret<Input>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(Ordinal, ordinal,
                              ffi::Ffi::Bind().Ctx<ffi::DeviceOrdinal>().Arg<Input>().Ret<Input>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(RunId, run_id,
                              ffi::Ffi::Bind().Ctx<ffi::RunId>().Ret<ffi::Buffer<ffi::S64>>());

#if XLA_FFI_API_MINOR >= 6
XLA_FFI_DEFINE_HANDLER_SYMBOL(Place, place,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::LogicalDeviceInfo>()
                                  .Ctx<ffi::CustomOptions>()
                                  .Arg<Input>()
                                  .Ret<Input>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Options, read_options,
                              ffi::Ffi::Bind().Ctx<ffi::CustomOptions>().Ret<Input>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Extended, extended,
                              ffi::Ffi::Bind().Ctx<ffi::Extension<Absent>>().Ret<Input>());
#endif

// As the headers of version 0.1 do: a state has a deleter and no stage, and is made with no
// buffers.
extern "C" XLA_FFI_Error* EarlyState(XLA_FFI_CallFrame* frame) {
  if (auto* request = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)) {
    request->metadata->api_version.minor_version = 1;
    return nullptr;
  }
  static int64_t type = 1;
  struct {
    size_t size;
    void* extensions;
    void* context;
    int64_t* type;
    float* state;
    void (*deleter)(float*);
  } args{48, nullptr, frame->ctx, &type, nullptr, [](float* state) { delete state; }};
  if (frame->stage == XLA_FFI_ExecutionStage_INSTANTIATE) {
    args.state = new float(frame->rets.size == 0 ? 42 : -1);
    return frame->api->XLA_FFI_State_Set(reinterpret_cast<XLA_FFI_State_Set_Args*>(&args));
  }
  args.size = 40;
  XLA_FFI_Error* error =
      frame->api->XLA_FFI_State_Get(reinterpret_cast<XLA_FFI_State_Get_Args*>(&args));
  auto* result = static_cast<XLA_FFI_Buffer*>(frame->rets.rets[0]);
  if (error == nullptr) *static_cast<float*>(result->data) = *args.state;
  return error;
}

extern "C" void* counter_id() { return &Counter::id; }
extern "C" void* counter_info() {
  static auto info = ffi::MakeTypeInfo<Counter>();
  return &info;
}

extern "C" void untyped_misalignment(float** out, const float** in) {
  measure_alignment(in[0], out[0], out[1]);
}

// From before the typed FFI. It gives x + 1 and -x, or fails with its opaque string.
extern "C" void untyped(float** out, const float** in, const char* opaque, size_t size,
                        std::optional<std::string>* status) {
  if (size > 0) status->emplace(opaque, size);
  *out[0] = *in[0] + 1;
  *out[1] = -*in[0];
}
