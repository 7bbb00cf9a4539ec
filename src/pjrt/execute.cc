#include "pjrt/call.h"
#include "pjrt/event.h"
#include "pjrt/execute_context.h"
#include "pjrt/functions.h"
#include "pjrt/later_call.h"
#include "pjrt/python_signals.h"
#include "runtime/dispatch_queue.h"
#include "runtime/host_signals.h"

namespace nybble::pjrt {
namespace {

using runtime::Contents;
using runtime::Event;

// Handing a call to another thread and waking the caller again takes some 50 microseconds, and
// leaves the caches cold.
constexpr double kLongSeconds = 0.005;

std::span<PJRT_Device* const> devices_for(const PJRT_LoadedExecutable_Execute_Args& args,
                                          const Compiled& compiled) {
  const PJRT_LoadedExecutable& loaded = *args.executable;
  if (args.execute_device != nullptr && compiled.served.size() > 1) {
    unimplemented("a program for {} devices must be started on all of them in one call",
                  compiled.served.size());
  }
  const size_t count = compiled.options.portable || args.execute_device != nullptr
                           ? compiled.served.size()
                           : loaded.devices.size();
  require(args.num_devices == count, "the program runs on {} device{}, but got arguments for {}",
          count, count == 1 ? "" : "s", args.num_devices);
  if (args.execute_device == nullptr) {
    require(!compiled.options.portable, "a portable executable needs execute_device");
    return loaded.devices;
  }
  require(args.execute_device->client == loaded.client, "execute_device is another client's");
  require(args.execute_device->is_own() &&
              (!compiled.grid.spans_processes() ||
               std::ranges::count(loaded.devices, args.execute_device) > 0),
          "the program cannot run on {} from this process", args.execute_device->description->text);
  return {&args.execute_device, 1};
}

// The host gets all of its buffers and events, or none.
template <class Result>
void hand_over(std::vector<Result> results, const Event& done, const Ports& ports,
               std::span<PJRT_Device* const> devices, PJRT_LoadedExecutable_Execute_Args& args) {
  const auto output = [&](size_t i) -> PJRT_Buffer*& {
    return args.output_lists[i / ports.size()][i % ports.size()];
  };
  size_t buffers = 0;
  size_t events = 0;
  try {
    for (; buffers < results.size(); ++buffers) {
      const size_t port = buffers % ports.size();
      MemorySpace* space = devices[buffers / ports.size()]->memory(ports.memory_kinds[port]);
      output(buffers) =
          new PJRT_Buffer(space, ports.shapes[port], Contents(std::move(results[buffers])));
    }
    for (; events < devices.size() && args.device_complete_events != nullptr; ++events) {
      args.device_complete_events[events] = to_handle(done);
    }
  } catch (...) {
    while (buffers > 0) delete std::exchange(output(--buffers), nullptr);
    while (events > 0)
      destroy_handle(std::exchange(args.device_complete_events[--events], nullptr));
    throw;
  }
}

void execute(PJRT_LoadedExecutable_Execute_Args& args) {
  const std::shared_ptr<const Compiled> compiled = need(args.executable, "executable").compiled();
  // First, so that a call which is refused here still counts, and fails in the other processes.
  std::unique_ptr<Turn> turn;
  if (compiled->company && !args.executable->devices.empty()) {
    turn = args.executable->client->peers->take_turn(*compiled->company, compiled->name);
  }
  const std::span<PJRT_Device* const> devices = devices_for(args, *compiled);
  if (devices.empty()) return;
  const PJRT_ExecuteOptions no_options{};
  const PJRT_ExecuteOptions& options = args.options != nullptr ? *args.options : no_options;
  const Ports& ports = compiled->results;
  const auto kept =
      abi::list_of(options.non_donatable_input_indices, options.num_non_donatable_input_indices,
                   "non_donatable_input_indices");
  // Effects happen in the order of the calls.
  const bool is_interrupted = compiled->has_effects && !runtime::wait_for_own_dispatched();

  std::vector<Inputs> inputs;
  inputs.reserve(devices.size());
  for (size_t i = 0; i < devices.size(); ++i) {
    abi::list_of(args.output_lists != nullptr ? args.output_lists[i] : nullptr, ports.size(),
                 "output_lists");
    inputs.emplace_back(
        compiled->parameters,
        abi::list_of(args.argument_lists != nullptr ? args.argument_lists[i] : nullptr,
                     args.num_args, "argument_lists"),
        devices[i], kept);
  }
  Call call(compiled, args.executable->client->pool, std::move(inputs), *devices[0], options,
            std::move(turn));
  const std::shared_ptr<UnfinishedCall> unfinished = call.unfinished();
  runtime::Cancellation& cancellation = unfinished->cancellation();
  // An argument may come from another caller's program.
  const bool waits = compiled->has_effects && !is_interrupted && !call.ready().is_ready();
  if (is_interrupted || (waits && !runtime::wait_for_dispatched())) cancellation.interrupt();

  const bool is_long = compiled->seconds.load(std::memory_order_relaxed) > kLongSeconds;
  // JAX keeps its mesh in the calling thread, where it would get in the way of callbacks.
  const bool leaves_thread = compiled->has_effects ? devices.size() > 1 : is_long;
  const bool is_ready = call.ready().succeeded();
  const bool runs_here = is_ready && !leaves_thread;
  // A cancelled call does not fail, but its results do. Python then raises its own exception alone.
  try {
    if (runs_here) return hand_over(call.run(), {}, ports, devices, args);
  } catch (...) {
    if (pass_on_keyboard_interrupt(std::current_exception())) cancellation.interrupt();
    if (!cancellation.error()) throw;
  }
  std::vector<Contents> results(devices.size() * ports.size());
  if (cancellation.error()) {
    const Event failed = fail_cancelled(std::move(call), results);
    return hand_over(std::move(results), failed, ports, devices, args);
  }
  const Event done = run_later(std::move(call), *compiled, results);
  if (is_ready && compiled->has_effects) {
    if (!runtime::wait_unless_interrupted(done)) cancellation.interrupt();
    if (done.wait() && !cancellation.error()) std::rethrow_exception(done.wait());
  }
  hand_over(std::move(results), done, ports, devices, args);
}

}  // namespace

void add_execute_functions(abi::Handlers& handlers) {
  handlers.add<execute>();
  handlers.add(
      [](PJRT_ExecuteContext_Create_Args& args) { args.context = new PJRT_ExecuteContext; });
  handlers.add([](PJRT_ExecuteContext_Destroy_Args& args) { delete args.context; });
}

}  // namespace nybble::pjrt
