#include "pjrt/event.h"

#include "abi/errors.h"
#include "pjrt/arguments.h"
#include "pjrt/functions.h"

namespace nybble::pjrt {
namespace {

PJRT_Event succeeded;

const runtime::Event& event_of(PJRT_Event* handle) { return need(handle, "event").event; }

}  // namespace

PJRT_Event* to_handle(const runtime::Event& event) {
  return event.succeeded() ? &succeeded : new PJRT_Event{event};
}

PJRT_Event* start_with_handle(FunctionRef<runtime::Event()> start_work) {
  auto handle = std::make_unique<PJRT_Event>();
  handle->event = start_work();
  return handle.release();
}

void destroy_handle(PJRT_Event* handle) {
  if (handle != &succeeded) delete handle;
}

void add_event_functions(abi::Handlers& handlers) {
  handlers.add(
      [](PJRT_Event_Create_Args& args) { args.event = to_handle(runtime::Event::pending()); });
  handlers.add([](PJRT_Event_Set_Args& args) {
    const auto error =
        abi::to_exception(args.error_code, args.error_message, args.error_message_size);
    if (!event_of(args.event).set(error)) {
      fail(ErrorCode::FailedPrecondition, "the event is already set");
    }
  });
  handlers.add([](PJRT_Event_Destroy_Args& args) { destroy_handle(args.event); });
  handlers.add(
      [](PJRT_Event_IsReady_Args& args) { args.is_ready = event_of(args.event).is_ready(); });
  handlers.add([](PJRT_Event_Error_Args& args) {
    const runtime::Event& event = event_of(args.event);
    if (!event.is_ready()) fail(ErrorCode::FailedPrecondition, "the event is not ready yet");
    return abi::to_pjrt(event.wait());
  });
  handlers.add(
      [](PJRT_Event_Await_Args& args) { return abi::to_pjrt(event_of(args.event).wait()); });
  handlers.add([](PJRT_Event_OnReady_Args& args) {
    require(args.callback != nullptr, "callback is null");
    event_of(args.event)
        .on_ready([callback = args.callback, user_arg = args.user_arg](const auto& error) {
          callback(abi::to_pjrt(error), user_arg);
        });
  });
}

}  // namespace nybble::pjrt
