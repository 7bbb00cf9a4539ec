// The cross-host transfers extension, by which device_put moves an array to other processes.
#include "abi/errors.h"
#include "pjrt/arguments.h"
#include "pjrt/buffer.h"
#include "pjrt/event.h"
#include "pjrt/functions.h"
#include "runtime/spare_threads.h"

namespace nybble::pjrt {
namespace {

using runtime::Event;

struct SendArgs {
  PJRT_HEAD;
  PJRT_Client* client;
  size_t count;
  PJRT_Buffer* const* buffers;
  const int32_t* target_devices;
  const int64_t* keys;
  PJRT_Event** sent;
};

struct ReceiveArgs {
  PJRT_HEAD;
  PJRT_Client* client;
  size_t count;
  const size_t* ranks;
  const int64_t* const* dims;
  const PJRT_Buffer_Type* types;
  PJRT_Buffer_MemoryLayout* const* layouts;
  PJRT_Device* device;
  const int32_t* source_devices;
  const int64_t* keys;
  PJRT_Buffer** buffers;
};

// The first two functions are an older way, which swaps descriptors through the host.
struct Extension {
  PJRT_Extension_Base base;
  PJRT_Error* (*make_receive_buffers)(void*);
  void (*copy_to_remote_device)(void*);
  PJRT_Error* (*receive_buffers)(ReceiveArgs*);
  PJRT_Error* (*send_buffers)(SendArgs*);
};

struct Transfer {
  Transfer(PJRT_Client& client, int64_t device, int64_t key, const Shape& shape)
      : process(client.device(device)->description->process) {
    require(!client.device(device)->is_own(), "device {} is in this process", device);
    meeting = client.peers->meet_for_transfer(process, key, shape);
  }

  int64_t process;
  std::shared_ptr<net::Meeting> meeting;
};

constexpr net::Tag kOnlyMessage{};

void wait_on() {}

// One thread serves a call's buffers in turn, as there may be thousands.
void run_in_turn(std::vector<std::function<void()>> steps) {
  runtime::run_on_spare_thread([steps = std::move(steps)]() mutable {
    for (std::function<void()>& step : steps) std::exchange(step, nullptr)();
  });
}

void send(SendArgs& args) {
  const auto buffers = abi::list_of(args.buffers, args.count, "buffers");
  const auto devices = abi::list_of(args.target_devices, args.count, "dst_global_device_ids");
  const auto keys = abi::list_of(args.keys, args.count, "transfer_keys");
  const auto handles = abi::list_of(args.sent, args.count, "send_events");
  std::vector<std::function<void()>> steps;
  std::vector<Event> events;
  for (size_t i = 0; i < args.count; ++i) {
    const Shape& shape = need(buffers[i], "a buffer").shape();
    const Transfer transfer(need(args.client, "client"), devices[i], keys[i], shape);
    steps.emplace_back([transfer, contents = share_contents(*buffers[i]), bytes = shape.bytes(),
                        sent = events.emplace_back(Event::pending())] {
      try {
        transfer.meeting->send(transfer.process, kOnlyMessage, contents.get().slice(0, bytes));
        transfer.meeting->finish(wait_on);
        sent.set();
      } catch (const std::exception& error) {
        transfer.meeting->abandon(error.what());
        sent.set(std::current_exception());
      }
    });
  }
  run_in_turn(std::move(steps));
  std::ranges::transform(events, handles.begin(), [](const Event& x) { return to_handle(x); });
}

void receive(ReceiveArgs& args) {
  MemorySpace* space = destination(args.client, nullptr, args.device);
  const auto ranks = abi::list_of(args.ranks, args.count, "shape_num_dims");
  const auto dims = abi::list_of(args.dims, args.count, "num_dims");
  const auto types = abi::list_of(args.types, args.count, "element_types");
  const auto devices = abi::list_of(args.source_devices, args.count, "src_global_device_ids");
  const auto keys = abi::list_of(args.keys, args.count, "transfer_keys");
  const auto handles = abi::list_of(args.buffers, args.count, "buffers");
  std::vector<std::function<void()>> steps;
  std::vector<std::unique_ptr<PJRT_Buffer>> buffers;
  for (size_t i = 0; i < args.count; ++i) {
    const Shape shape = read_shape(types[i], dims[i], ranks[i]);
    if (args.layouts != nullptr) require_row_major(args.layouts[i], shape);
    const Transfer transfer(*args.client, devices[i], keys[i], shape);
    runtime::Promise promise;
    buffers.push_back(std::make_unique<PJRT_Buffer>(space, shape, promise.contents()));
    steps.emplace_back([transfer, promise, bytes = shape.bytes()]() mutable {
      try {
        Memory array = transfer.meeting->receive(transfer.process, kOnlyMessage, bytes, wait_on);
        transfer.meeting->finish(wait_on);
        promise.set(std::move(array));
      } catch (...) {
        promise.fail(std::current_exception());
      }
    });
  }
  run_in_turn(std::move(steps));
  std::ranges::transform(buffers, handles.begin(), [](auto& x) { return x.release(); });
}

// As abi::guarded, for structs that are outside the table of layouts.
template <auto Handler, class Args>
PJRT_Error* guarded(Args* args) noexcept try {
  require(args->struct_size >= sizeof(Args), "a transfer's struct_size is {}, not at least {}",
          args->struct_size, sizeof(Args));
  Handler(*args);
  return nullptr;
} catch (...) {
  return abi::to_pjrt(std::current_exception());
}

PJRT_Error* refuse_descriptors(void* /*args*/) {
  constexpr std::string_view kMessage = "Nybble sends buffers by their keys, not by descriptors";
  return abi::make_error(PJRT_Error_Code_UNIMPLEMENTED, kMessage.data(), kMessage.size());
}

}  // namespace

PJRT_Extension_Base* cross_host_extension(PJRT_Extension_Base* next) {
  // With no descriptor to be had, nothing can be copied to one.
  static Extension extension{{sizeof(Extension), PJRT_Extension_Type_CrossHostTransfers, next},
                             refuse_descriptors,
                             [](void* /*args*/) {},
                             guarded<receive>,
                             guarded<send>};
  return &extension.base;
}

}  // namespace nybble::pjrt
