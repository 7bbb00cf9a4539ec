#include "runtime/ffi/call.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/xla_types.h"
#include "ir/custom_call.h"
#include "runtime/ffi/attribute_table.h"
#include "runtime/ffi/context.h"
#include "runtime/ffi/registry.h"
#include "runtime/transfer.h"

namespace nybble::runtime::ffi {
namespace {

std::vector<Buffer> describe_buffers(const std::vector<Shape>& shapes,
                                     const std::vector<Dims>& dims) {
  std::vector<Buffer> buffers;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const int rank = shapes[i].type == ElementType::Token ? 0 : shapes[i].rank();
    buffers.push_back({{}, xla_code(shapes[i].type), nullptr, rank, dims[i].data()});
  }
  return buffers;
}

class BoundCall {
 public:
  explicit BoundCall(const ir::Node& node)
      : node_(node),
        attrs_(node.attrs<ir::ForeignCallAttrs>()),
        handlers_(find_handlers(attrs_.target)),
        attributes_(attrs_.attributes),
        buffers_(describe_buffers(shapes_of(node.operands), attrs_.operand_dims)) {
    const std::vector<Buffer> results = describe_buffers(node.shapes, attrs_.result_dims);
    buffers_.insert(buffers_.end(), results.begin(), results.end());
    kinds_.assign(buffers_.size(), kBufferKind);
    instance_ = instantiate();
  }

  std::vector<Memory> run(std::vector<Memory> operands, ThreadPool& pool,
                          const Launch& launch) const {
    std::vector<Buffer> buffers = buffers_;
    CallMemory memory = prepare_memory(node_, operands);
    for (size_t i = 0; i < buffers.size(); ++i) buffers[i].data = memory.addresses[i];
    Context context{launch, pool.threads(), {instance_}};
    for (const Stage stage : {Stage::Prepare, Stage::Initialize, Stage::Execute}) {
      call(stage, context, buffers);
    }
    return std::move(memory.results);
  }

 private:
  State instantiate() const {
    const Launch none;
    const auto call_with = [&](std::vector<Buffer> buffers, void* extensions) {
      Context context{none, 1, {}, /*is_running=*/false};
      call(Stage::Instantiate, context, buffers, extensions);
      return context.states[0];
    };
    Metadata metadata;
    MetadataRequest request{.metadata = &metadata};
    call_with(buffers_, &request);
    // Up to version 0.1, this stage refuses to be shown any buffer.
    const bool is_early = metadata.version.major == 0 && metadata.version.minor <= 1;
    return call_with(is_early ? std::vector<Buffer>() : buffers_, nullptr);
  }

  void call(Stage stage, Context& context, std::vector<Buffer>& buffers,
            void* extensions = nullptr) const {
    Handler* handler = handlers_[static_cast<size_t>(stage)];
    if (handler == nullptr) return;
    std::vector<Buffer*> pointers;
    pointers.reserve(buffers.size());
    for (Buffer& buffer : buffers) pointers.push_back(&buffer);
    const int64_t operands = buffers.empty() ? 0 : std::ssize(node_.operands);
    CallFrame frame{
        .extensions = extensions,
        .api = api(),
        .context = &context,
        .stage = stage,
        .operands = {{}, operands, kinds_.data(), pointers.data()},
        .results = {{}, std::ssize(buffers) - operands, kinds_.data(), pointers.data() + operands},
        .attributes = attributes_.table()};
    std::unique_ptr<Error> error(handler(&frame));
    const std::unique_ptr<Future> future(frame.future);
    if (future && !error) error = future->wait();
    if (error) throw Error(*error);
  }

  const ir::Node& node_;
  const ir::ForeignCallAttrs& attrs_;
  Handlers handlers_;
  AttributeTable attributes_;
  std::vector<Buffer> buffers_;  // Operands, then results, with no data.
  std::vector<int> kinds_;
  State instance_;
};

// An array that ends at a guard page is only as aligned as its size.
Memory allocate_buffer(int64_t size) {
  return Memory::allocate(round_up(size, kBufferAlignment)).slice(0, size);
}

Memory copy_to_buffer(const Memory& operand) {
  Memory copy = allocate_buffer(operand.size());
  if (operand.size() > 0) std::memcpy(copy.data(), operand.data(), operand.size());
  return copy;
}

}  // namespace

CallMemory prepare_memory(const ir::Node& node, std::vector<Memory>& operands) {
  CallMemory memory;
  auto& [results, addresses] = memory;
  for (Memory& operand : operands) {
    if (!is_aligned(operand.data(), kBufferAlignment)) operand = copy_to_buffer(operand);
    addresses.push_back(operand.data());
  }
  for (size_t i = 0; i < node.shapes.size(); ++i) {
    const int64_t size = node.shapes[i].bytes();
    const int64_t alias = node.attrs<ir::ForeignCallAttrs>().aliases[i];
    if (alias < 0 || size == 0) {
      results.push_back(allocate_buffer(size));
    } else {
      Memory& operand = operands[alias];
      results.push_back(operand.can_overwrite() ? std::move(operand) : copy_to_buffer(operand));
      addresses[alias] = results.back().data();
    }
    addresses.push_back(results.back().data());
  }
  return memory;
}

Service bind_call(const ir::Node& node) {
  return [call = std::make_shared<const BoundCall>(node)](std::vector<Memory> operands,
                                                          ThreadPool& pool, Launch* launch) {
    return call->run(std::move(operands), pool, launch != nullptr ? *launch : Launch());
  };
}

}  // namespace nybble::runtime::ffi
