// Custom calls from before the typed FFI: functions of bare pointers.
#include <optional>

#include "ir/custom_call.h"
#include "runtime/ffi/call.h"
#include "runtime/ffi/registry.h"

namespace nybble::runtime::ffi {
namespace {

using Convention = ir::ForeignCallAttrs::Convention;

// XlaCustomCallStatus, which a function fills in with code that is linked into it.
using Status = std::optional<std::string>;

template <class... Args>
void call_as(void* function, Args... args) {
  reinterpret_cast<void (*)(Args...)>(function)(args...);
}

}  // namespace

Service bind_untyped_call(const ir::Node& node) {
  const auto& attrs = node.attrs<ir::ForeignCallAttrs>();
  return [&node, &attrs, function = find_untyped(attrs.target)](
             std::vector<Memory> operands, ThreadPool& /*pool*/, Launch* /*launch*/) {
    CallMemory memory = prepare_memory(node, operands);
    void** in = memory.addresses.data();
    // Several results come as an array of pointers.
    void* out =
        node.shapes.size() == 1 ? in[operands.size()] : static_cast<void*>(in + operands.size());
    Status status;
    if (attrs.convention == Convention::Original) {
      call_as(function, out, in);
    } else if (attrs.convention == Convention::WithStatus) {
      call_as(function, out, in, &status);
    } else {
      call_as(function, out, in, attrs.opaque.data(), attrs.opaque.size(), &status);
    }
    if (status) fail(ErrorCode::Internal, "the custom call {} failed: {}", attrs.target, *status);
    return std::move(memory.results);
  };
}

}  // namespace nybble::runtime::ffi
