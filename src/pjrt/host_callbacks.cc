#include "pjrt/host_callbacks.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "abi/errors.h"
#include "pjrt/arguments.h"
#include "pjrt/event.h"
#include "pjrt/functions.h"
#include "runtime/transfer.h"

// The host fills it, from any thread, and then destroys it.
struct PJRT_CopyToDeviceStream {
  explicit PJRT_CopyToDeviceStream(nybble::Memory memory) : memory(std::move(memory)) {
    if (this->memory.size() == 0) full.set();
  }
  ~PJRT_CopyToDeviceStream() {
    if (full.is_ready()) return;
    full.set(std::make_exception_ptr(nybble::Error(
        nybble::ErrorCode::Aborted, "the host dropped a recv before it had sent all the data")));
  }

  const nybble::Memory memory;
  const nybble::runtime::Event full = nybble::runtime::Event::pending();
  std::mutex mutex;
  int64_t filled = 0;
};

namespace nybble::pjrt {
namespace {

template <class Info>
std::vector<std::vector<Info>> copy_lists(Info* const* lists, size_t devices, size_t count,
                                          std::string_view what) {
  std::vector<std::vector<Info>> copies;
  for (const Info* list : abi::list_of(lists, count == 0 ? 0 : devices, what)) {
    const auto infos = abi::list_of(list, count, what);
    copies.emplace_back(infos.begin(), infos.end());
  }
  return copies;
}

template <class Info>
const Info& callback_for(const std::vector<std::vector<Info>>& lists, int64_t device,
                         int64_t channel, std::string_view what) {
  if (device < std::ssize(lists)) {
    const auto found = std::ranges::find(lists[device], channel, &Info::channel_id);
    if (found != lists[device].end()) return *found;
  }
  invalid("the host gave no {} callback for channel {}", what, channel);
}

void add_chunk(PJRT_CopyToDeviceStream_AddChunk_Args& args) {
  PJRT_CopyToDeviceStream& stream = need(args.stream, "stream");
  const PJRT_Chunk& chunk = need(args.chunk, "chunk");
  const std::lock_guard lock(stream.mutex);
  const size_t room = stream.memory.size() - stream.filled;
  const bool fits = chunk.size <= room;
  if (fits && chunk.size > 0)
    std::memcpy(stream.memory.data() + stream.filled, chunk.data, chunk.size);
  if (chunk.deleter != nullptr) chunk.deleter(chunk.data, chunk.deleter_arg);
  require(fits, "a chunk of {} bytes is more than the {} that the recv lacks", chunk.size, room);
  stream.filled += static_cast<int64_t>(chunk.size);
  if (stream.filled == stream.memory.size()) stream.full.set();
  args.transfer_complete = to_handle(runtime::Event());
}

[[noreturn]] void refuse_feed() {
  unimplemented("PJRT gives a host no way to serve infeed and outfeed; use send and recv");
}

}  // namespace

HostCallbacks::HostCallbacks(const PJRT_ExecuteOptions& options, const Dims& devices,
                             ThreadPool& pool)
    : devices_(devices),
      sends_(copy_lists(options.send_callbacks, devices.size(), options.num_send_ops,
                        "send_callbacks")),
      receives_(copy_lists(options.recv_callbacks, devices.size(), options.num_recv_ops,
                           "recv_callbacks")),
      pool_(pool) {}

int64_t HostCallbacks::position_of(int64_t device) const {
  return std::ranges::lower_bound(devices_, device) - devices_.begin();
}

void HostCallbacks::send(int64_t device, int64_t channel, const Tensor& array) {
  const PJRT_SendCallbackInfo& info = callback_for(sends_, position_of(device), channel, "send");
  require(info.send_callback != nullptr, "the send callback for channel {} is null", channel);
  // The chunk is the host's to keep and to change.
  auto copy = std::make_unique<Memory>(Memory::allocate(runtime::host_size(array.shape)));
  runtime::copy_to_host(array.shape, array.memory.data(), copy->data(), {}, pool_);
  PJRT_Chunk chunk{copy->data(), static_cast<size_t>(copy->size()),
                   [](void* /*data*/, void* owner) { delete static_cast<Memory*>(owner); },
                   copy.release()};
  PJRT_CallbackError make_error = abi::make_error;
  abi::throw_own_error(info.send_callback(&chunk, &make_error, chunk.size, true, info.user_arg));
}

Tensor HostCallbacks::receive(int64_t device, int64_t channel, const Shape& shape) {
  const PJRT_RecvCallbackInfo& info = callback_for(receives_, position_of(device), channel, "recv");
  require(info.recv_callback != nullptr, "the recv callback for channel {} is null", channel);
  const Memory bytes = Memory::allocate(runtime::host_size(shape));
  auto* stream = new PJRT_CopyToDeviceStream(bytes);
  const runtime::Event full = stream->full;
  info.recv_callback(stream, info.user_arg);
  if (const std::exception_ptr error = full.wait()) std::rethrow_exception(error);
  if (!is_packed(shape.type)) return {shape, bytes};
  const Memory packed = Memory::allocate(shape.bytes());
  runtime::copy_from_host(shape, bytes.data(), {}, packed.data(), pool_);
  return {shape, packed};
}

void HostCallbacks::outfeed(int64_t /*device*/, const Tensor& /*array*/) { refuse_feed(); }
Tensor HostCallbacks::infeed(int64_t /*device*/) { refuse_feed(); }

void add_stream_functions(abi::Handlers& handlers) {
  handlers.add<add_chunk>();
  handlers.add([](PJRT_CopyToDeviceStream_Destroy_Args& args) { delete args.stream; });
  handlers.add([](PJRT_CopyToDeviceStream_TotalBytes_Args& args) {
    args.total_bytes = need(args.stream, "stream").memory.size();
  });
  handlers.add(
      [](PJRT_CopyToDeviceStream_GranuleSize_Args& args) { args.granule_size_in_bytes = 1; });
  handlers.add([](PJRT_CopyToDeviceStream_CurrentBytes_Args& args) {
    const std::lock_guard lock(need(args.stream, "stream").mutex);
    args.current_bytes = args.stream->filled;
  });
}

}  // namespace nybble::pjrt
