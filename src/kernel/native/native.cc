#include "kernel/native/native.h"

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>

#include <bit>

#include "base/arithmetic.h"
#include "base/idle_memory.h"
#include "base/os/binaries.h"
#include "base/os/pages.h"
#include "kernel/code/lane_ops.h"
#include "kernel/native/llvm_ir.h"
#include "kernel/native/llvm_target.h"
#include "kernel/native/memory_reserve.h"

namespace nybble::kernel {
namespace {

// In bytes.
constexpr int64_t kLeastReserve = 16 << 20;
constexpr int64_t kReservePerInstruction = 16 << 10;

// Ours, and what LLVM calls on a CPU that lacks an instruction: libm, and two conversions.
class SupportFunctions final : public llvm::LegacyJITSymbolResolver {
 public:
  llvm::JITSymbol findSymbol(const std::string& name) override {
    void* address = name == kCallLanes        ? reinterpret_cast<void*>(call_lanes)
                    : name == kCallOut        ? reinterpret_cast<void*>(call_out)
                    : name == "__extendhfsf2" ? reinterpret_cast<void*>(extend)
                    : name == "__truncsfhf2"  ? reinterpret_cast<void*>(truncate)
                                              : os::find_symbol(nullptr, name.c_str());
    return {reinterpret_cast<uint64_t>(address), llvm::JITSymbolFlags::Exported};
  }
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string& /*name*/) override { return nullptr; }

 private:
  // Out of line, so that a rare case adds one call to a kernel however many lanes it has.
  static void call_lanes(int64_t name, double* a, const double* b, int64_t lanes) {
    const LaneFunction function = lane_function(name);
    for (int64_t i = 0; i < lanes; ++i) a[i] = function(a[i], b[i]);
  }
  static int64_t call_out(const CallOut* callee, int64_t argument) { return (*callee)(argument); }
  // A half travels in the low bits of a float register.
  static float extend(float half) { return half_to_float(std::bit_cast<uint32_t>(half)); }
  static float truncate(float value) { return std::bit_cast<float>(float_to_half(value)); }
};

}  // namespace

// One mapping for the code and its constants, so that thousands of kernels need few mappings.
class NativeCode::Pages final : public llvm::RuntimeDyld::MemoryManager {
 public:
  // No section is larger than the file that holds it, but for the stubs that loading adds.
  explicit Pages(size_t object_size)
      : size_(round_up(2 * object_size, os::page_bytes())),
        start_(static_cast<uint8_t*>(map_pages(size_))) {
    if (start_ == nullptr) fail(ErrorCode::ResourceExhausted, "cannot map memory for a kernel");
  }
  ~Pages() override { os::unmap_pages(start_, size_); }

  uint8_t* allocateCodeSection(uintptr_t size, unsigned alignment, unsigned /*id*/,
                               llvm::StringRef /*name*/) override {
    const size_t offset = round_up(used_, std::max(alignment, 1U));
    used_ = offset + size;
    return used_ <= size_ ? start_ + offset : nullptr;
  }
  uint8_t* allocateDataSection(uintptr_t size, unsigned alignment, unsigned id,
                               llvm::StringRef name, bool /*read_only*/) override {
    return allocateCodeSection(size, alignment, id, name);
  }
  void registerEHFrames(uint8_t* /*data*/, uint64_t /*address*/, size_t /*size*/) override {}
  void deregisterEHFrames() override {}

  bool finalizeMemory(std::string* /*error*/) override {
    os::make_executable(start_, static_cast<int64_t>(size_));
    return false;
  }

 private:
  size_t size_;
  size_t used_ = 0;
  uint8_t* start_;
};

NativeCode::NativeCode(const Code& code) {
  const MemoryReserve reserve(kLeastReserve + kReservePerInstruction * std::ssize(code));
  object_ = compile_to_object(code);
  link();
}

NativeCode::NativeCode(std::string object) : object_(std::move(object)) {
  const MemoryReserve reserve(kLeastReserve);
  link();
}

void NativeCode::link() {
  auto object = llvm::object::ObjectFile::createELFObjectFile({object_, ""});
  if (!object) internal_error("cannot read a kernel: {}", llvm::toString(object.takeError()));
  pages_ = std::make_unique<Pages>(object_.size());
  SupportFunctions support;
  llvm::RuntimeDyld linker(*pages_, support);
  linker.loadObject(**object);
  linker.resolveRelocations();
  if (linker.hasError()) internal_error("cannot link a kernel: {}", linker.getErrorString().str());
  pages_->finalizeMemory(nullptr);
  entry_ = reinterpret_cast<Entry>(linker.getSymbol(kEntryName).getAddress());
  if (entry_ == nullptr) internal_error("a compiled kernel has no entry point");
}

NativeCode::~NativeCode() = default;

}  // namespace nybble::kernel
