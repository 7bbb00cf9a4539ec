// Buffers that the host can use at once and fills later, piece by piece.
#include "abi/errors.h"
#include "pjrt/arguments.h"
#include "pjrt/buffer.h"
#include "pjrt/event.h"
#include "pjrt/functions.h"
#include "runtime/transfer.h"

namespace nybble::pjrt {
namespace {

// One buffer's transfer. Pieces may arrive on several threads: the buffer is ready when the last
// has been announced and none is still being copied.
class Transfer {
 public:
  Transfer(MemorySpace* space, const Shape& shape)
      : shape_(shape),
        memory_(Memory::allocate(shape.bytes())),
        buffer_(new PJRT_Buffer(space, shape, runtime::Contents(memory_, ready_))) {}

  ~Transfer() { ready_.set(cancelled_); }

  const Shape& shape() const { return shape_; }

  PJRT_Buffer* retrieve() {
    const std::lock_guard lock(mutex_);
    if (buffer_ == nullptr) fail(ErrorCode::FailedPrecondition, "the buffer is already retrieved");
    return buffer_.release();
  }

  void write(bool last, FunctionRef<void(std::byte*)> copy, std::exception_ptr error = nullptr) {
    std::unique_lock lock(mutex_);
    if (closed_) fail(ErrorCode::FailedPrecondition, "the buffer has had its last transfer");
    closed_ = last;
    ++writers_;
    lock.unlock();
    try {
      copy(memory_.data());
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) error_ = error;
    if (--writers_ > 0 || !closed_) return;
    memory_ = {};
    lock.unlock();
    ready_.set(error_);
  }

 private:
  const Shape shape_;
  const runtime::Event ready_ = runtime::Event::pending();
  // Made ahead of need, because a destructor must not fail.
  const std::exception_ptr cancelled_ = std::make_exception_ptr(
      Error(ErrorCode::Cancelled, "the transfer manager was destroyed before the last transfer"));
  std::mutex mutex_;
  Memory memory_;
  std::unique_ptr<PJRT_Buffer> buffer_;
  std::exception_ptr error_;
  int writers_ = 0;
  bool closed_ = false;
};

struct Manager {
  ThreadPool& pool() const { return *space->device->client->pool; }

  MemorySpace* space;
  std::deque<Transfer> transfers;
};

template <class Args>
Manager& manager_of(const Args& args) {
  return need(reinterpret_cast<Manager*>(args.transfer_manager), "transfer_manager");
}

template <class Args>
Transfer& transfer_of(const Args& args) {
  std::deque<Transfer>& transfers = manager_of(args).transfers;
  require(args.buffer_index >= 0 && args.buffer_index < std::ssize(transfers),
          "buffer_index is {}, but the transfer manager has {} buffers", args.buffer_index,
          transfers.size());
  return transfers[args.buffer_index];
}

void create(PJRT_Client_CreateBuffersForAsyncHostToDevice_Args& args) {
  auto manager = std::make_unique<Manager>();
  manager->space = destination(args.client, args.memory);
  const auto specs = abi::copy_array(args.shape_specs, args.num_shape_specs, "shape_specs");
  const auto layouts = abi::list_of(args.device_layouts, args.num_device_layouts, "device_layouts");
  require(layouts.empty() || layouts.size() == specs.size(), "{} shapes were given {} layouts",
          specs.size(), layouts.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    const Shape shape = read_shape(specs[i].element_type, specs[i].dims, specs[i].num_dims);
    require_row_major(layouts.empty() ? nullptr : layouts[i], shape);
    manager->transfers.emplace_back(manager->space, shape);
  }
  args.transfer_manager =
      reinterpret_cast<PJRT_AsyncHostToDeviceTransferManager*>(manager.release());
}

// Raw bytes, so narrow types are packed.
void transfer_data(PJRT_AsyncHostToDeviceTransferManager_TransferData_Args& args) {
  Transfer& transfer = transfer_of(args);
  const int64_t room = transfer.shape().bytes();
  require(args.offset >= 0 && args.transfer_size >= 0 && args.offset <= room &&
              args.transfer_size <= room - args.offset,
          "cannot copy {} bytes at offset {} into {}, which has {}", args.transfer_size,
          args.offset, transfer.shape(), room);
  const auto data =
      abi::list_of(static_cast<const std::byte*>(args.data), args.transfer_size, "data");
  ThreadPool& pool = manager_of(args).pool();
  transfer.write(args.is_last_transfer, [&](std::byte* bytes) {
    runtime::copy_bytes(data.data(), bytes + args.offset, args.transfer_size, pool);
  });
  args.done_with_h2d_transfer = to_handle();
}

// A whole array as the host keeps it.
void transfer_literal(PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args& args) {
  Transfer& transfer = transfer_of(args);
  const Shape shape = read_shape(args.shape_element_type, args.shape_dims, args.shape_num_dims);
  require(shape == transfer.shape(), "cannot transfer {} into {}", shape, transfer.shape());
  require(args.data != nullptr || shape.count() == 0, "the data for {} is null", shape);
  const Dims strides = read_host_layout(args.shape_layout, shape);
  ThreadPool& pool = manager_of(args).pool();
  transfer.write(true, [&](std::byte* bytes) {
    runtime::copy_from_host(shape, static_cast<const std::byte*>(args.data), strides, bytes, pool);
  });
  args.done_with_h2d_transfer = to_handle();
}

void set_error(PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args& args) {
  require(args.error_code != PJRT_Error_Code_OK, "a buffer's error needs an error code");
  transfer_of(args).write(
      true, [](std::byte*) {},
      abi::to_exception(args.error_code, args.error_message, args.error_message_size));
}

}  // namespace

void add_async_transfer_functions(abi::Handlers& handlers) {
  handlers.add<create>();
  handlers.add<transfer_data>();
  handlers.add<transfer_literal>();
  handlers.add<set_error>();
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_Destroy_Args& args) {
    delete reinterpret_cast<Manager*>(args.transfer_manager);
  });
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args& args) {
    args.buffer_out = transfer_of(args).retrieve();
  });
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_Device_Args& args) {
    args.device_out = manager_of(args).space->device;
  });
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_BufferCount_Args& args) {
    args.buffer_count = manager_of(args).transfers.size();
  });
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_BufferSize_Args& args) {
    args.buffer_size = transfer_of(args).shape().bytes();
  });
  // Metadata only labels a transfer for a profiler.
  handlers.add([](PJRT_AsyncHostToDeviceTransferManager_AddMetadata_Args&) {});
}

}  // namespace nybble::pjrt
