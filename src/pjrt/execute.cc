#include "pjrt/call.h"
#include "pjrt/event.h"
#include "pjrt/execute_context.h"
#include "pjrt/functions.h"
#include "runtime/dispatch_queue.h"
#include "runtime/spare_threads.h"

namespace nybble::pjrt {
namespace {

using runtime::Contents;
using runtime::Event;

// Handing a call to another thread and waking the caller again takes some 50 microseconds, and
// leaves the caches cold.
constexpr double kLongSeconds = 0.005;

// Fills in `results` at once.
Event run_later(Call now, const Compiled& compiled, std::vector<Contents>& results) {
  struct Later {
    std::optional<Call> call;
    std::vector<runtime::Promise> promises;
  };
  const Event start = now.ready();
  const auto later = std::make_shared<Later>(Later{std::move(now)});
  later->promises.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = later->promises[i].contents();
  Event done = Event::pending();
  const auto task = [later, start, done] {
    std::vector<Memory> memories;
    std::exception_ptr error = start.wait();
    try {
      if (!error) memories = later->call->run();
    } catch (...) {
      error = std::current_exception();
    }
    later->call.reset();
    for (size_t i = 0; i < later->promises.size(); ++i) {
      runtime::Promise promise = std::move(later->promises[i]);
      error ? promise.fail(error) : promise.set(std::move(memories[i]));
    }
    done.set(error);
  };
  // A callback may wait for a program of its own, so it must not hold up the queue.
  compiled.has_effects ? runtime::run_on_spare_thread(task) : runtime::dispatch_after(start, task);
  return done;
}

std::span<PJRT_Device* const> devices_for(const PJRT_LoadedExecutable_Execute_Args& args,
                                          const Compiled& compiled) {
  const PJRT_LoadedExecutable& loaded = *args.executable;
  const int count = compiled.options.device_count();
  if (args.execute_device != nullptr && count > 1) {
    unimplemented("a program for {} devices must be started on all of them in one call", count);
  }
  require(args.num_devices == count, "the program runs on {} device{}, but got arguments for {}",
          count, count == 1 ? "" : "s", args.num_devices);
  if (args.execute_device == nullptr) {
    require(!loaded.devices.empty(), "a portable executable needs execute_device");
    return loaded.devices;
  }
  require(args.execute_device->client == loaded.client, "execute_device is another client's");
  return {&args.execute_device, 1};
}

void execute(PJRT_LoadedExecutable_Execute_Args& args) {
  const std::shared_ptr<const Compiled> compiled = need(args.executable, "executable").compiled();
  const std::span<PJRT_Device* const> devices = devices_for(args, *compiled);
  const PJRT_ExecuteOptions no_options{};
  const PJRT_ExecuteOptions& options = args.options != nullptr ? *args.options : no_options;
  const Ports& ports = compiled->results;
  const auto kept =
      abi::list_of(options.non_donatable_input_indices, options.num_non_donatable_input_indices,
                   "non_donatable_input_indices");
  // Effects happen in the order of the calls.
  if (compiled->has_effects) runtime::wait_for_dispatched();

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
  Call call(compiled, args.executable->client->pool, std::move(inputs), options);

  const auto set_outputs = [&](auto results) {
    for (size_t i = 0; i < results.size(); ++i) {
      const size_t device = i / ports.size();
      const size_t port = i % ports.size();
      args.output_lists[device][port] =
          new PJRT_Buffer(devices[device]->memory(ports.memory_kinds[port]), ports.shapes[port],
                          Contents(std::move(results[i])));
    }
  };
  const bool is_long = compiled->seconds.load(std::memory_order_relaxed) > kLongSeconds;
  // JAX keeps its mesh in the calling thread, where it would get in the way of callbacks.
  const bool leaves_thread = compiled->has_effects ? devices.size() > 1 : is_long;
  const bool is_ready = call.ready().succeeded();
  Event done;
  if (is_ready && !leaves_thread) {
    set_outputs(call.run());
  } else {
    std::vector<Contents> results(devices.size() * ports.size());
    done = run_later(std::move(call), *compiled, results);
    if (is_ready && compiled->has_effects && done.wait()) std::rethrow_exception(done.wait());
    set_outputs(std::move(results));
  }
  for (size_t i = 0; i < devices.size() && args.device_complete_events != nullptr; ++i) {
    args.device_complete_events[i] = to_handle(done);
  }
}

}  // namespace

void add_execute_functions(abi::Handlers& handlers) {
  handlers.add<execute>();
  handlers.add(
      [](PJRT_ExecuteContext_Create_Args& args) { args.context = new PJRT_ExecuteContext; });
  handlers.add([](PJRT_ExecuteContext_Destroy_Args& args) { delete args.context; });
}

}  // namespace nybble::pjrt
