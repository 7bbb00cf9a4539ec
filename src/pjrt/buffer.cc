// What a host can ask of a buffer that exists, and the copies out of it.
#include "pjrt/buffer.h"

#include "abi/errors.h"
#include "base/arithmetic.h"
#include "pjrt/arguments.h"
#include "pjrt/event.h"
#include "pjrt/functions.h"
#include "runtime/transfer.h"

namespace nybble::pjrt {
namespace {

using runtime::Contents;
using runtime::Event;
using runtime::is_aligned;

// Calls read(bytes, pool) once the buffer holds its data, which is usually at once.
template <class Read>
PJRT_Event* when_readable(const PJRT_Buffer& buffer, Read read) {
  Contents contents = buffer.read().contents;
  const Event ready = contents.ready();
  if (ready.succeeded()) {
    read(std::move(contents).take().data(), *buffer.pool());
    return to_handle();
  }
  return start_with_handle([&] {
    return runtime::then(ready, [contents = std::move(contents), pool = buffer.pool(),
                                 read = std::move(read)] { read(contents.get().data(), *pool); });
  });
}

// The bytes that an array with these strides spans, from its first element.
int64_t host_extent(const Shape& shape, const Dims& strides) {
  if (runtime::is_dense(shape, strides)) return runtime::host_size(shape);
  int64_t extent = runtime::host_element_size(shape.type);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(strides[axis] > 0 || shape.dims[axis] == 1,
            "host_layout has the strides {}, which must be positive", strides);
    extent = checked_add(extent, checked_mul(shape.dims[axis] - 1, strides[axis]));
  }
  return extent;
}

void to_host(PJRT_Buffer_ToHostBuffer_Args& args) {
  const PJRT_Buffer& buffer = need(args.src, "src");
  Dims strides = read_host_layout(args.host_layout, buffer.shape());
  const size_t size = host_extent(buffer.shape(), strides);
  if (args.dst == nullptr) {
    args.dst_size = size;
    args.event = nullptr;
    return;
  }
  require(args.dst_size >= size, "{} takes {} bytes on the host, but dst_size is {}",
          buffer.shape(), size, args.dst_size);
  args.event = when_readable(
      buffer, [shape = buffer.shape(), strides = std::move(strides),
               host = static_cast<std::byte*>(args.dst)](const std::byte* bytes, ThreadPool& pool) {
        runtime::copy_to_host(shape, bytes, host, strides, pool);
      });
}

void require_within(const Shape& shape, int64_t offset, int64_t size) {
  require(offset >= 0 && size >= 0 && offset <= shape.bytes() && size <= shape.bytes() - offset,
          "cannot copy {} bytes at offset {} from {}, which has {}", size, offset, shape,
          shape.bytes());
}

void raw_to_host(PJRT_Buffer_CopyRawToHost_Args& args) {
  const PJRT_Buffer& buffer = need(args.buffer, "buffer");
  require_within(buffer.shape(), args.offset, args.transfer_size);
  const auto host = abi::list_of(static_cast<std::byte*>(args.dst), args.transfer_size, "dst");
  args.event =
      when_readable(buffer, [host, offset = args.offset](const std::byte* bytes, ThreadPool& pool) {
        runtime::copy_bytes(bytes + offset, host.data(), std::ssize(host), pool);
      });
}

// The host names the destination later, through a callback.
void raw_to_future_host(PJRT_Buffer_CopyRawToHostFuture_Args& args) {
  struct Destination {
    Event known = Event::pending();
    std::byte* bytes = nullptr;
  };
  using Shared = std::shared_ptr<Destination>;

  const PJRT_Buffer& buffer = need(args.buffer, "buffer");
  require_within(buffer.shape(), args.offset, args.transfer_size);
  const Contents contents = buffer.read().contents;
  const auto host = std::make_shared<Destination>();
  auto callback_data = std::make_unique<Shared>(host);
  args.event = to_handle(runtime::then(
      runtime::when_all(std::array{host->known, contents.ready()}),
      [contents, host, pool = buffer.pool(), offset = args.offset, size = args.transfer_size] {
        abi::list_of(host->bytes, size, "dst");
        runtime::copy_bytes(contents.get().data() + offset, host->bytes, size, *pool);
      }));
  args.callback_data = callback_data.release();
  args.future_ready_callback = [](PJRT_Buffer_CopyRawToHostFuture_Callback_Args* ready) {
    const std::unique_ptr<Shared> host(static_cast<Shared*>(ready->callback_data));
    (*host)->bytes = static_cast<std::byte*>(ready->dst);
    (*host)->known.set(
        abi::to_exception(ready->error_code, ready->error_message, ready->error_message_size));
  };
}

// Contents that follow `source` once `start` has succeeded, through make(memory).
template <class Make>
Contents derive(Contents source, const Event& start, Make make) {
  runtime::Promise promise;
  Contents contents = promise.contents();
  start.on_ready(
      [source = std::move(source), promise, make = std::move(make)](const auto& error) mutable {
        try {
          if (error) std::rethrow_exception(error);
          promise.set(make(std::move(source).take()));
        } catch (...) {
          promise.fail(std::current_exception());
        }
      });
  return contents;
}

PJRT_Buffer* copy_to(const PJRT_Buffer& buffer, MemorySpace* space) {
  return new PJRT_Buffer(space, buffer.shape(), share_contents(buffer));
}

void bitcast(PJRT_Buffer_Bitcast_Args& args) {
  PJRT_Buffer& buffer = need(args.buffer, "buffer");
  Shape shape = read_shape(args.element_type, args.dims, args.num_dims);
  require_row_major(args.device_layout, shape);
  require(shape.bytes() == buffer.shape().bytes(),
          "cannot bitcast {} ({} bytes) to {} ({} bytes): the sizes must be equal", buffer.shape(),
          buffer.shape().bytes(), shape, shape.bytes());
  auto [contents, exposed] = buffer.donate();
  // Lent bytes and slices are aligned only for the elements that they had.
  if (const uintptr_t alignment = alignment_of(shape); alignment > alignment_of(buffer.shape())) {
    const Event ready = contents.ready();
    contents = derive(std::move(contents), ready, [alignment, pool = buffer.pool()](Memory memory) {
      return is_aligned(memory.data(), alignment) ? std::move(memory)
                                                  : runtime::duplicate(memory, *pool);
    });
  }
  args.out_buffer = new PJRT_Buffer(buffer.space, std::move(shape), std::move(contents), exposed);
}

void donate_with_dependency(PJRT_Buffer_DonateWithControlDependency_Args& args) {
  PJRT_Buffer& buffer = need(args.buffer, "buffer");
  auto [contents, exposed] = buffer.donate();
  const Event dependency = Event::pending();
  const Event both = runtime::when_all(std::array{contents.ready(), dependency});
  args.out_buffer = new PJRT_Buffer(buffer.space, buffer.shape(),
                                    derive(std::move(contents), both, std::identity()), exposed);
  args.callback_data = new Event(dependency);
  args.dependency_ready_callback = [](PJRT_Buffer_DonateWithControlDependency_Callback_Args* done) {
    const std::unique_ptr<Event> event(static_cast<Event*>(done->callback_data));
    event->set(abi::to_exception(done->error_code, done->error_message, done->error_message_size));
  };
}

void add_queries(abi::Handlers& handlers) {
  handlers.add([](PJRT_Buffer_ElementType_Args& args) {
    args.type = reported_type(need(args.buffer, "buffer").shape());
  });
  handlers.add([](PJRT_Buffer_Dimensions_Args& args) {
    const auto dims = reported_dims(need(args.buffer, "buffer").shape());
    args.dims = dims.data();
    args.num_dims = dims.size();
  });
  handlers.add([](PJRT_Buffer_UnpaddedDimensions_Args& args) {
    const auto dims = reported_dims(need(args.buffer, "buffer").shape());
    args.unpadded_dims = dims.data();
    args.num_dims = dims.size();
  });
  handlers.add([](PJRT_Buffer_DynamicDimensionIndices_Args& args) {
    args.dynamic_dim_indices = nullptr;
    args.num_dynamic_dims = 0;
  });
  handlers.add([](PJRT_Buffer_GetMemoryLayout_Args& args) {
    const auto dims = reported_dims(need(args.buffer, "buffer").shape());
    const auto order = minor_to_major(static_cast<int>(dims.size()));
    args.layout.struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE;
    args.layout.extension_start = nullptr;
    args.layout.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
    args.layout.tiled = abi::sized(PJRT_Buffer_MemoryLayout_Tiled{
        .minor_to_major = order.data(), .minor_to_major_size = order.size()});
  });
  handlers.add([](PJRT_Buffer_OnDeviceSizeInBytes_Args& args) {
    args.on_device_size_in_bytes = need(args.buffer, "buffer").shape().bytes();
  });
  handlers.add([](PJRT_Buffer_Device_Args& args) {
    args.device = need(args.buffer, "buffer").space->device;
  });
  handlers.add(
      [](PJRT_Buffer_Memory_Args& args) { args.memory = need(args.buffer, "buffer").space; });
  handlers.add([](PJRT_Buffer_IsOnCpu_Args& args) {
    // Hosts take a yes as leave to read in place, at a byte or more for each element.
    args.is_on_cpu = !is_packed(need(args.buffer, "buffer").shape().type);
  });
  handlers.add([](PJRT_Buffer_IsDeleted_Args& args) {
    args.is_deleted = need(args.buffer, "buffer").is_deleted();
  });
  handlers.add([](PJRT_Buffer_ReadyEvent_Args& args) {
    args.event = to_handle(need(args.buffer, "buffer").ready());
  });
}

void add_address_functions(abi::Handlers& handlers) {
  handlers.add([](PJRT_Buffer_UnsafePointer_Args& args) {
    args.buffer_pointer = reinterpret_cast<uintptr_t>(need(args.buffer, "buffer").expose());
  });
  handlers.add([](PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args& args) {
    args.device_memory_ptr = need(args.buffer, "buffer").expose();
  });
  handlers.add([](PJRT_Buffer_IncreaseExternalReferenceCount_Args& args) {
    need(args.buffer, "buffer").add_external_reference();
  });
  handlers.add([](PJRT_Buffer_DecreaseExternalReferenceCount_Args& args) {
    need(args.buffer, "buffer").remove_external_reference();
  });
}

}  // namespace

Contents share_contents(const PJRT_Buffer& buffer) {
  auto [contents, exposed] = buffer.read();
  if (!exposed) return std::move(contents);
  const Event ready = contents.ready();
  return derive(std::move(contents), ready, [pool = buffer.pool()](const Memory& memory) {
    return runtime::duplicate(memory, *pool);
  });
}

uintptr_t alignment_of(const Shape& shape) {
  return runtime::host_element_size(real_type(shape.type));
}

void add_buffer_functions(abi::Handlers& handlers) {
  add_queries(handlers);
  add_address_functions(handlers);
  handlers.add([](PJRT_Buffer_Destroy_Args& args) { delete args.buffer; });
  handlers.add([](PJRT_Buffer_Delete_Args& args) { need(args.buffer, "buffer").drop(); });
  handlers.add([](PJRT_Buffer_CopyToDevice_Args& args) {
    args.dst_buffer =
        copy_to(need(args.buffer, "buffer"), need(args.dst_device, "dst_device").memory());
  });
  handlers.add([](PJRT_Buffer_CopyToMemory_Args& args) {
    args.dst_buffer =
        copy_to(need(args.buffer, "buffer"), &need(space_of(args.dst_memory), "dst_memory"));
  });
  handlers.add<to_host>();
  handlers.add<raw_to_host>();
  handlers.add<raw_to_future_host>();
  handlers.add<bitcast>();
  handlers.add<donate_with_dependency>();
}

}  // namespace nybble::pjrt
