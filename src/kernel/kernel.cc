#include "kernel/kernel.h"

#include <cstdio>
#include <unordered_map>

#include "base/arithmetic.h"
#include "base/os/fork.h"
#include "kernel/native/lasting_statics.h"

namespace nybble::kernel {
namespace {

// The kernels that some executable holds.
struct Registry {
  ForkSafeMutex mutex;
  std::unordered_map<uint64_t, std::weak_ptr<Kernel>> kernels;
  size_t sweep_at = 0;
};

std::atomic<bool> is_native_code_impossible;

// The results stay the same, but the user should know why they come slowly.
void warn_once(const char* reason) {
  static std::atomic<bool> has_warned;
  if (has_warned.exchange(true)) return;
  std::fprintf(stderr, "Nybble runs kernels in its interpreter, which is slower: %s\n", reason);
}

double estimate_compile_ns(const Code& code) {
  constexpr double kKernelNs = 500e3;
  constexpr double kRegisterOpNs = 25e3;
  int64_t register_ops = 0;
  for (const Instruction& instruction : code) {
    if (instruction.prim != Prim::Constant)
      register_ops += ceil_div(instruction.lanes * bit_width(instruction.type), 256);
  }
  return kKernelNs + kRegisterOpNs * static_cast<double>(register_ops);
}

}  // namespace

Kernel::Kernel(Code code)
    : code_(std::move(code)),
      interpreter_(code_),
      estimated_compile_ns_(estimate_compile_ns(code_)) {}

std::shared_ptr<Kernel> Kernel::share(Code code) {
  uint64_t key = 0;
  for (const Instruction& instruction : code)
    key = hash_combine(key, hash(instruction) + instruction.width);

  // Never destroyed: a host may compile while the process exits.
  static auto* const registry = new Registry;
  const std::scoped_lock lock(registry->mutex);
  if (registry->kernels.size() >= registry->sweep_at) {
    std::erase_if(registry->kernels, [](const auto& entry) { return entry.second.expired(); });
    registry->sweep_at = 2 * registry->kernels.size() + 64;
  }
  std::weak_ptr<Kernel>& known = registry->kernels[key];
  std::shared_ptr<Kernel> kernel = known.lock();
  if (!kernel || kernel->code() != code) known = kernel = std::make_shared<Kernel>(std::move(code));
  return kernel;
}

void Kernel::compile() {
  const std::scoped_lock lock(compiling_);
  generate(native_, code_);
}

void Kernel::compile_quickly() {
  if (QuickCode::is_supported() && quick() == nullptr) generate(quick_, code_);
}

void Kernel::compile_aside() {
  if (is_compiling_aside_.exchange(true)) return;
  generate(native_, code_);
  is_compiling_aside_ = false;
}

void Kernel::adopt(std::string_view object) {
  const std::scoped_lock lock(compiling_);
  generate(native_, std::string(object));
}

std::string_view Kernel::object() const {
  const NativeCode* code = native_.load(std::memory_order_acquire);
  return code != nullptr ? code->object() : std::string_view();
}

template <class Made, class Source>
void Kernel::generate(std::atomic<const Made*>& place, const Source& source) {
  if (!can_compile()) return;
  try {
    const LastingStatics statics;
    const auto* made = new Made(source);
    const Made* none = nullptr;
    if (!place.compare_exchange_strong(none, made)) delete made;
  } catch (const Error& error) {
    put_off(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    put_off(ErrorCode::ResourceExhausted, "there is too little memory to generate machine code");
  }
}

bool Kernel::can_compile() const {
  return native() == nullptr && !is_native_code_impossible && Clock::now() >= next_attempt_.load();
}

// Only a shortage of memory may pass.
void Kernel::put_off(ErrorCode cause, const char* reason) {
  warn_once(reason);
  if (cause == ErrorCode::PermissionDenied || cause == ErrorCode::Unavailable) {
    is_native_code_impossible = true;
  }
  const Clock::duration pause = pause_;
  next_attempt_ =
      cause == ErrorCode::ResourceExhausted ? Clock::now() + pause : Clock::time_point::max();
  pause_ = 2 * pause;
}

}  // namespace nybble::kernel
