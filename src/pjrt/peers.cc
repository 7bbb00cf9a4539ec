#include "pjrt/peers.h"

#include <algorithm>
#include <mutex>

#include "abi/errors.h"
#include "abi/values.h"
#include "base/arithmetic.h"
#include "pjrt/topology.h"

namespace nybble::pjrt {
namespace {

class HostStore final : public net::Store {
 public:
  explicit HostStore(const PJRT_Client_Create_Args& args) : host_(args) {}

  void put(std::string_view key, std::string_view value) override {
    auto args = abi::sized(PJRT_KeyValuePutCallback_Args{.key = key.data(),
                                                         .key_size = key.size(),
                                                         .value = value.data(),
                                                         .value_size = value.size(),
                                                         .callback_error = &make_error_,
                                                         .user_arg = host_.kv_put_user_arg});
    abi::throw_own_error(host_.kv_put_callback(&args));
  }

  std::string get(std::string_view key, std::chrono::milliseconds limit) override {
    auto args = abi::sized(PJRT_KeyValueGetCallback_Args{
        .key = key.data(),
        .key_size = key.size(),
        .timeout_in_ms = static_cast<int>(std::clamp<int64_t>(limit.count(), 1, INT_MAX)),
        .callback_error = &make_error_,
        .user_arg = host_.kv_get_user_arg});
    abi::throw_own_error(host_.kv_get_callback(&args));
    std::string value(abi::text_of(args.value, args.value_size, "a value in the store"));
    if (args.value_deleter_callback != nullptr) args.value_deleter_callback(args.value);
    return value;
  }

 private:
  const PJRT_Client_Create_Args& host_;
  PJRT_CallbackError make_error_ = abi::make_error;
};

uint64_t hash_of(uint64_t hash, const Dims& numbers) {
  for (const int64_t number : numbers) hash = hash_combine(hash, number);
  return hash;
}

Dims sorted_set(Dims numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

// Of the hashes that name a series.
enum Seed : uint64_t { kCalls = 0x63616c6c00000000, kTransfers = 0x73656e6400000000 };

}  // namespace

Company::Company(const ir::Grid& grid, const Dims& device_ids, uint64_t identity)
    : processes(sorted_set(grid.processes)),
      series(hash_of(kCalls, sorted_set(device_ids))),
      program(hash_of(identity, device_ids)) {}

std::unique_ptr<Peers> Peers::join(const PJRT_Client_Create_Args& args, const Settings& settings) {
  const auto options = abi::copy_array(args.create_options, args.num_options, "create_options");
  const int64_t processes = integer_option(options, "num_nodes").value_or(1);
  if (processes == 1) return nullptr;
  const int64_t process = integer_option(options, "node_id").value_or(-1);
  require(processes > 1 && processes <= ir::kMaxDevices, "num_nodes is {}, not from 1 to {}",
          processes, ir::kMaxDevices);
  require(process >= 0 && process < processes, "with num_nodes {}, node_id must be from 0 to {}",
          processes, processes - 1);
  require(args.kv_get_callback != nullptr && args.kv_put_callback != nullptr,
          "with num_nodes {}, the host must give a key-value store", processes);
  HostStore store(args);
  return std::make_unique<Peers>(
      net::Job::join(process, processes, store, std::to_string(settings.devices), settings),
      process, processes);
}

Peers::Peers(std::shared_ptr<net::Job> job, int64_t process, int64_t processes)
    : job_(std::move(job)), own_process_(process) {
  for (int64_t other = 0; other < processes; ++other) {
    device_counts_.push_back(device_count_in(job_->card(other)));
  }
}

std::unique_ptr<Turn> Peers::take_turn(const Company& company, std::string_view name) {
  const runtime::Event end = runtime::Event::pending();
  const std::lock_guard lock(mutex_);
  auto turn = std::make_unique<Turn>(job_->meet({company.series, calls_by_series_[company.series]++,
                                                 company.processes, company.program, name}),
                                     last_turn_, end);
  last_turn_ = end;
  return turn;
}

std::unique_ptr<net::Meeting> Peers::meet_for_transfer(int64_t process, int64_t key,
                                                       const Shape& shape) {
  const Dims processes = sorted_set({own_process_, process});
  const std::string name = fmt::format("a transfer of {}", shape);
  return job_->meet({hash_of(kTransfers, processes), static_cast<uint64_t>(key), processes,
                     std::hash<std::string>()(name), name});
}

}  // namespace nybble::pjrt
