#include "pjrt/event.h"
#include "pjrt/functions.h"
#include "pjrt/inputs.h"

struct PJRT_ExecuteContext {};

namespace nybble::pjrt {
namespace {

using runtime::Contents;
using runtime::Event;

std::vector<Memory> run(const Compiled& compiled, Inputs& inputs, ThreadPool& pool) {
  std::vector<Memory> results = compiled.executable.run(inputs.take(pool), pool);
  inputs.detach(results, pool);
  return results;
}

// Runs on the thread that delivers the last argument. Fills in `results` at once.
Event run_later(const std::shared_ptr<const Compiled>& compiled, Inputs inputs,
                const std::shared_ptr<ThreadPool>& pool, std::vector<Contents>& results) {
  std::vector<runtime::Promise> promises(compiled->results.size());
  for (const runtime::Promise& promise : promises) results.push_back(promise.contents());
  const Event start = inputs.ready();
  Event done = Event::pending();
  start.on_ready([compiled, pool, done, inputs = std::move(inputs),
                  promises = std::move(promises)](const std::exception_ptr& error) mutable {
    try {
      if (error) std::rethrow_exception(error);
      std::vector<Memory> memories = run(*compiled, inputs, *pool);
      for (size_t i = 0; i < promises.size(); ++i) promises[i].set(std::move(memories[i]));
      done.set();
    } catch (...) {
      for (runtime::Promise& promise : promises) promise.fail(std::current_exception());
      done.set(std::current_exception());
    }
  });
  return done;
}

PJRT_Device* device_for(const PJRT_LoadedExecutable_Execute_Args& args) {
  const PJRT_LoadedExecutable& loaded = *args.executable;
  require(args.num_devices == 1, "the program runs on 1 device, but got arguments for {}",
          args.num_devices);
  if (args.execute_device == nullptr) {
    require(!loaded.devices.empty(), "a portable executable needs execute_device");
    return loaded.devices[0];
  }
  require(args.execute_device->client == loaded.client, "execute_device is another client's");
  return args.execute_device;
}

void execute(PJRT_LoadedExecutable_Execute_Args& args) {
  const std::shared_ptr<const Compiled> compiled = need(args.executable, "executable").compiled();
  const std::shared_ptr<ThreadPool>& pool = args.executable->client->pool;
  PJRT_Device* device = device_for(args);
  const PJRT_ExecuteOptions no_options{};
  const PJRT_ExecuteOptions& options = args.options != nullptr ? *args.options : no_options;
  const Ports& ports = compiled->results;
  const auto outputs = abi::list_of(args.output_lists != nullptr ? args.output_lists[0] : nullptr,
                                    ports.size(), "output_lists");

  Inputs inputs(
      compiled->parameters,
      abi::list_of(args.argument_lists != nullptr ? args.argument_lists[0] : nullptr, args.num_args,
                   "argument_lists"),
      device,
      abi::list_of(options.non_donatable_input_indices, options.num_non_donatable_input_indices,
                   "non_donatable_input_indices"));
  inputs.claim();

  const auto set_output = [&](size_t i, Contents contents) {
    outputs[i] = new PJRT_Buffer(device->memory(ports.memory_kinds[i]), ports.shapes[i],
                                 std::move(contents));
  };
  Event done;
  if (inputs.ready().succeeded()) {
    std::vector<Memory> results = run(*compiled, inputs, *pool);
    for (size_t i = 0; i < ports.size(); ++i) set_output(i, Contents(std::move(results[i])));
  } else {
    std::vector<Contents> results;
    done = run_later(compiled, std::move(inputs), pool, results);
    for (size_t i = 0; i < ports.size(); ++i) set_output(i, std::move(results[i]));
  }
  if (args.device_complete_events != nullptr) args.device_complete_events[0] = to_handle(done);
}

}  // namespace

void add_execute_functions(abi::Handlers& handlers) {
  handlers.add<execute>();
  handlers.add(
      [](PJRT_ExecuteContext_Create_Args& args) { args.context = new PJRT_ExecuteContext; });
  handlers.add([](PJRT_ExecuteContext_Destroy_Args& args) { delete args.context; });
}

}  // namespace nybble::pjrt
