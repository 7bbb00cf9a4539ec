#include "pjrt/call.h"

#include <algorithm>
#include <chrono>

#include "base/heap.h"
#include "pjrt/execute_context.h"
#include "runtime/job_network.h"

namespace nybble::pjrt {
namespace {

// Asking the system takes microseconds, which only a program of this size does not notice.
constexpr int64_t kLargeProgramBytes = int64_t{16} << 20;

// Past the 32 bits of the ids that hosts choose.
int64_t unique_launch_id() {
  static std::atomic<int64_t> next = int64_t{1} << 32;
  return next.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

Call::Call(std::shared_ptr<const Compiled> compiled, std::shared_ptr<ThreadPool> pool,
           std::vector<Inputs> inputs, const PJRT_Device& first_device,
           const PJRT_ExecuteOptions& options, std::unique_ptr<Turn> turn)
    : compiled_(std::move(compiled)),
      pool_(std::move(pool)),
      inputs_(std::move(inputs)),
      first_device_id_(first_device.id()),
      host_(options, compiled_->served, *pool_),
      id_(options.launch_id != 0 ? options.launch_id : unique_launch_id()),
      turn_(std::move(turn)) {
  if (options.context != nullptr) user_data_ = options.context->user_data;
  if (compiled_->calls_handlers) custom_options_ = CustomOptions::read(options);
  require_memory();
  std::span<const int64_t> devices;
  if (inputs_.size() > 1) devices = compiled_->options.device_ids;
  unfinished_ = std::make_shared<UnfinishedCall>(first_device, devices, options.launch_id);
  for (Inputs& some : inputs_) some.claim();
}

// Arrays are allocated one by one. The system would grant each of many that do not fit together,
// and then kill the process; and a failure midway would have consumed the donated arguments.
void Call::require_memory() const {
  const int64_t bytes = compiled_->new_bytes;
  if (bytes < kLargeProgramBytes || heap_could_supply(bytes)) return;
  fail(ErrorCode::ResourceExhausted, "cannot allocate the {} bytes that {} needs", bytes,
       compiled_->name);
}

runtime::Event Call::ready() const {
  if (inputs_.size() == 1 && !turn_) return inputs_[0].ready();
  std::vector<runtime::Event> events;
  events.reserve(inputs_.size() + 1);
  if (turn_) events.push_back(turn_->start());
  for (const Inputs& some : inputs_) events.push_back(some.ready());
  return runtime::when_all(events);
}

std::vector<Memory> Call::run_from(int64_t first, runtime::Launch launch) {
  const std::span served = std::span(inputs_).subspan(first, compiled_->devices_per_run);
  std::vector<Memory> arguments = served[0].take(*pool_);
  for (Inputs& more : served.subspan(1)) {
    std::ranges::move(more.take(*pool_), std::back_inserter(arguments));
  }
  launch.served = std::span(compiled_->served).subspan(first, served.size());
  launch.device = launch.served[0];
  return compiled_->executable.run(std::move(arguments), *pool_, &launch);
}

std::vector<Memory> Call::run_on(runtime::Network& network) {
  const CompileOptions& options = compiled_->options;
  runtime::Launch launch{
      0, &network, &host_, user_data_, id_, options.device_ids, options.partitions};
  launch.cancellation = &cancellation();
  if (options.device_count() == 1) launch.device_ids = {&first_device_id_, 1};
  if (custom_options_) launch.custom_options = &custom_options_->table();
  const int64_t served = compiled_->devices_per_run;
  if (served == std::ssize(inputs_)) return run_from(0, launch);
  const int64_t each = std::ssize(compiled_->results.shapes);
  std::vector<Memory> results(inputs_.size() * each);
  network.run_side_by_side(std::ssize(inputs_) / served, [&](int64_t run) {
    std::ranges::move(run_from(run * served, launch), results.begin() + run * served * each);
  });
  return results;
}

std::vector<Memory> Call::run_with_peers(runtime::LocalNetwork& local) try {
  runtime::JobNetwork network(local, turn_->meeting(), compiled_->grid, cancellation());
  std::vector<Memory> results = run_on(network);
  network.finish();
  return results;
} catch (const std::exception& error) {
  turn_->meeting().abandon(error.what());
  throw;
}

std::vector<Memory> Call::run() {
  const auto start = std::chrono::steady_clock::now();
  cancellation().start();
  runtime::LocalNetwork local(&cancellation());
  std::vector<Memory> results = turn_ ? run_with_peers(local) : run_on(local);
  unfinished_->finish();
  if (const std::exception_ptr error = cancellation().error()) std::rethrow_exception(error);
  for (const Inputs& some : inputs_) some.detach(results, *pool_);
  compiled_->seconds.store(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
      std::memory_order_relaxed);
  return results;
}

}  // namespace nybble::pjrt
