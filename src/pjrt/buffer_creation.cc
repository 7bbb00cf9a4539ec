// The ways in which a client makes a buffer.
#include "abi/errors.h"
#include "pjrt/arguments.h"
#include "pjrt/buffer.h"
#include "pjrt/event.h"
#include "pjrt/functions.h"
#include "runtime/transfer.h"

// The promise behind a buffer that another will fill.
struct PJRT_FulfillAliasBufferCallback {
  nybble::Shape shape;
  nybble::runtime::Promise promise;
};

namespace nybble::pjrt {
namespace {

using runtime::Contents;
using runtime::Event;
using runtime::is_aligned;

// JAX offers every NumPy array for borrowing, and its users go on to change theirs. XLA:CPU borrows
// only at this alignment, so a program that is safe there is safe here.
constexpr uintptr_t kImmutableLoanAlignment = 64;

bool can_borrow(const PJRT_Client_BufferFromHostBuffer_Args& args, const Shape& shape,
                std::span<const int64_t> strides) {
  const bool writable = args.host_buffer_semantics == PJRT_HostBufferSemantics_kMutableZeroCopy;
  if (!writable && guarded_side() != GuardSide::None) return false;
  return args.host_buffer_semantics >= PJRT_HostBufferSemantics_kImmutableZeroCopy &&
         is_aligned(args.data, writable ? alignment_of(shape) : kImmutableLoanAlignment) &&
         !is_packed(shape.type) && shape.count() > 0 && runtime::is_dense(shape, strides);
}

void from_host(PJRT_Client_BufferFromHostBuffer_Args& args) {
  MemorySpace* space = destination(args.client, args.memory, args.device);
  Shape shape = read_shape(args.type, args.dims, args.num_dims);
  require_row_major(args.device_layout, shape);
  const auto strides = abi::list_of(args.byte_strides, args.num_byte_strides, "byte_strides");
  require(strides.empty() || strides.size() == args.num_dims, "{} was given {} byte strides", shape,
          strides.size());
  require(args.data != nullptr || shape.count() == 0, "the data for {} is null", shape);
  const int semantics = args.host_buffer_semantics;
  require(semantics >= 0 && semantics <= PJRT_HostBufferSemantics_kMutableZeroCopy,
          "{} is not a known PJRT_HostBufferSemantics", semantics);

  if (!can_borrow(args, shape, strides)) {
    Memory memory = Memory::allocate(shape.bytes());
    runtime::copy_from_host(shape, static_cast<const std::byte*>(args.data), strides, memory.data(),
                            *args.client->pool);
    args.buffer = new PJRT_Buffer(space, std::move(shape), Contents(std::move(memory)));
    args.done_with_host_buffer = to_handle();
    return;
  }
  args.done_with_host_buffer = start_with_handle([&] {
    Event done = Event::pending();
    Memory memory = Memory::borrow(const_cast<void*>(args.data), shape.bytes(),
                                   semantics == PJRT_HostBufferSemantics_kMutableZeroCopy,
                                   [done] { done.set(); });
    args.buffer = new PJRT_Buffer(space, std::move(shape), Contents(std::move(memory)), true);
    return done;
  });
}

// The bytes are in our own layout, so narrow types are packed. They are another library's, and may
// be read-only, so as in XLA:CPU not even a donation writes them.
void view(PJRT_Client_CreateViewOfDeviceBuffer_Args& args) {
  MemorySpace* space = destination(args.client, args.memory, args.device);
  Shape shape = read_shape(args.element_type, args.dims, args.num_dims);
  require_row_major(args.layout, shape);
  void* data = args.device_buffer_ptr;
  require(data != nullptr || shape.count() == 0, "the data for a view of {} is null", shape);
  require(is_aligned(data, alignment_of(shape)), "a view of {} must be aligned to {} bytes", shape,
          alignment_of(shape));
  if (args.stream != 0) unimplemented("a CPU has no streams to wait for");
  Memory memory = Memory::borrow(
      data, shape.bytes(), false,
      [data, callback = args.on_delete_callback, user_arg = args.on_delete_callback_arg] {
        if (callback != nullptr) callback(data, user_arg);
      });
  args.buffer = new PJRT_Buffer(space, std::move(shape), Contents(std::move(memory)), true);
}

template <class Args>
Shape requested_shape(const Args& args) {
  Shape shape = read_shape(args.shape_element_type, args.shape_dims, args.shape_num_dims);
  require_row_major(args.shape_layout, shape);
  return shape;
}

void uninitialized(PJRT_Client_CreateUninitializedBuffer_Args& args) {
  MemorySpace* space = destination(args.client, args.memory, args.device);
  const Shape shape = requested_shape(args);
  args.buffer = new PJRT_Buffer(space, shape, Contents(Memory::allocate(shape.bytes())));
}

void error_buffer(PJRT_Client_CreateErrorBuffer_Args& args) {
  MemorySpace* space = destination(args.client, args.memory);
  require(args.error_code != PJRT_Error_Code_OK, "an error buffer needs an error code");
  abi::Payload payload;
  for (const PJRT_NamedValue& item : abi::copy_array(args.payload, args.num_payload, "payload")) {
    payload.emplace_back(abi::name_of(item), abi::value_text(item));
  }
  const Event failure = Event::failed(abi::to_exception(
      args.error_code, args.error_message, args.error_message_size, std::move(payload)));
  args.buffer = new PJRT_Buffer(space, requested_shape(args), Contents({}, failure));
}

void create_alias(PJRT_Client_CreateAliasBuffer_Args& args) {
  MemorySpace* space = destination(args.client, args.memory);
  auto* alias = new PJRT_FulfillAliasBufferCallback{requested_shape(args)};
  args.fulfill_alias_buffer_cb = alias;
  args.alias_buffer = new PJRT_Buffer(space, alias->shape, alias->promise.contents());
}

void fulfil_alias(PJRT_Client_FulfillAliasBuffer_Args& args) {
  const std::unique_ptr<PJRT_FulfillAliasBufferCallback> alias(
      &need(args.fulfill_alias_buffer_cb, "fulfill_alias_buffer_cb"));
  if (const auto error =
          abi::to_exception(args.status_code, args.error_message, args.error_message_size)) {
    return alias->promise.fail(error);
  }
  try {
    const PJRT_Buffer& buffer = need(args.buffer, "buffer");
    require(buffer.shape() == alias->shape, "an alias of {} cannot be fulfilled with {}",
            alias->shape, buffer.shape());
    const Contents contents = share_contents(buffer);
    contents.ready().on_ready([contents, promise = alias->promise](const auto& error) mutable {
      error ? promise.fail(error) : promise.set(contents.get());
    });
  } catch (...) {
    alias->promise.fail(std::current_exception());  // Or its readers would wait for ever.
    throw;
  }
}

}  // namespace

void add_buffer_creation_functions(abi::Handlers& handlers) {
  handlers.add<from_host>();
  handlers.add<view>();
  handlers.add<uninitialized>();
  handlers.add<error_buffer>();
  handlers.add<create_alias>();
  handlers.add<fulfil_alias>();
}

}  // namespace nybble::pjrt
