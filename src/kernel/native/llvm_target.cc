#include "kernel/native/llvm_target.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>
#include <set>

#include "base/error.h"
#include "base/join.h"
#include "base/os/fork.h"
#include "kernel/native/llvm_ir.h"

namespace nybble::kernel {
namespace {

// The kernel builder has already hoisted, merged and strength-reduced, so these passes only cost
// time. This copy of LLVM is private to the plugin, and its options reach nobody else.
constexpr const char* kOptions[] = {
    "nybble",
    "-disable-lsr",
    "-disable-machine-licm",
    "-disable-postra-machine-licm",
    "-disable-machine-cse",
    "-disable-machine-sink",
    "-disable-postra-machine-sink",
    "-disable-early-taildup",
    "-disable-tail-duplicate",
    "-disable-mergeicmps",
    "-disable-constant-hoisting",
    "-disable-partial-libcall-inlining",
    "-disable-post-ra",
    "-enable-post-misched=false",
    "-enable-misched=false",
};

void initialize_llvm() {
  // LLVM would abort the host.
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { internal_error("LLVM failed: {}", reason); });
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::cl::ParseCommandLineOptions(std::size(kOptions), kOptions, "", &llvm::nulls());
}

std::string host_features() {
  std::set<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features.insert((feature.second ? "+" : "-") + feature.first().str());
  return joined(features, ",", std::identity());
}

// With no handler, LLVM prints an error in a function or a relocation, and exits.
void throw_if_error(const llvm::DiagnosticInfo* diagnostic, void* /*context*/) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  internal_error("LLVM failed: {}", text);
}

// Setting up a target and its passes costs as much as compiling a small kernel, so they are kept.
class Compiler {
 public:
  // Not a constructor, which after a failure would destroy what LLVM left half done.
  void set_up() {
    std::string error;
    const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple_, error);
    if (target == nullptr) fail(ErrorCode::Unavailable, "LLVM has no target here: {}", error);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine_.reset(target->createTargetMachine(
        triple_, llvm::sys::getHostCPUName(), host_features(), options, llvm::Reloc::PIC_,
        llvm::CodeModel::Small, llvm::CodeGenOptLevel::Less));
    if (machine_ == nullptr || machine_->addPassesToEmitFile(passes_, stream_, nullptr,
                                                             llvm::CodeGenFileType::ObjectFile)) {
      fail(ErrorCode::Unavailable, "LLVM cannot write object files for this machine");
    }
  }

  std::string compile(const Code& code) {
    // Not on the stack: after a failure, their destructors must not meet what LLVM left half done.
    context_ = std::make_unique<llvm::LLVMContext>();
    context_->setDiscardValueNames(true);
    context_->setDiagnosticHandlerCallBack(throw_if_error);
    llvm::Module& module = *new llvm::Module("", *context_);  // The context owns it.
    module.setTargetTriple(triple_);
    module.setDataLayout(machine_->createDataLayout());
    emit_llvm_ir(code, module, kEntryName, processor());
    object_.clear();
    passes_.run(module);
    context_.reset();
    return {object_.begin(), object_.end()};
  }

 private:
  using Triple = std::conditional_t<LLVM_VERSION_MAJOR >= 21, llvm::Triple, std::string>;

  Processor processor() const {
    if (machine_->getTargetTriple().isAArch64())
      return {.f32_division_cost = 14, .f64_division_cost = 20, .selects_bits = true};
    const auto has = [&](const char* feature) {
      return machine_->getMCSubtargetInfo()->checkFeatures(feature);
    };
    if (has("+avx512f")) return {512, true, has("+fast-gather"), 22, 32};
    return has("+fma") ? Processor{256, false, has("+fast-gather"), 11, 16} : Processor();
  }

  Triple triple_{llvm::sys::getProcessTriple()};
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallVector<char, 0> object_;
  llvm::raw_svector_ostream stream_{object_};
  llvm::legacy::PassManager passes_;
  std::unique_ptr<llvm::LLVMContext> context_;
};

class IdleCompilers {
 public:
  IdleCompilers() { initialize_llvm(); }

  Compiler* take() {
    {
      const std::scoped_lock lock(mutex_);
      if (!idle_.empty()) return idle_.pop_back_val();
    }
    auto* compiler = new Compiler;
    compiler->set_up();
    return compiler;
  }

  void give_back(Compiler* compiler) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(compiler);
  }

 private:
  ForkSafeMutex mutex_;
  llvm::SmallVector<Compiler*> idle_;
};

}  // namespace

std::string host_processor() {
  return fmt::format("{} {}", llvm::sys::getHostCPUName().str(), host_features());
}

std::string compile_to_object(const Code& code) {
  static auto* const compilers = new IdleCompilers;
  // A compiler that throws is abandoned: LLVM cannot be unwound cleanly.
  Compiler* compiler = compilers->take();
  std::string object = compiler->compile(code);
  compilers->give_back(compiler);
  return object;
}

}  // namespace nybble::kernel
