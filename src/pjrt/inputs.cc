#include "pjrt/inputs.h"

#include <algorithm>

#include "runtime/transfer.h"

namespace nybble::pjrt {
namespace {

// MLIR has one type, i1, for PJRT's PRED and its packed S1.
bool is_packed_flags(const Shape& given, const Shape& wanted) {
  return given.type == ElementType::I1 && wanted.type == ElementType::Bool &&
         given.dims == wanted.dims;
}

// JAX passes an empty array of bools for a token.
bool is_token(const Shape& given, const Shape& wanted) {
  return (wanted.type == ElementType::Token || given.type == ElementType::Token) &&
         given.count() == 0 && wanted.count() == 0;
}

bool contains(std::span<const int64_t> values, int64_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

}  // namespace

Inputs::Inputs(const Ports& parameters, std::span<PJRT_Buffer* const> arguments,
               PJRT_Device* device, std::span<const int64_t> kept) {
  require(arguments.size() == parameters.size(), "the program takes {} arguments, but got {}",
          parameters.size(), arguments.size());
  contents_.reserve(arguments.size());
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    const PJRT_Buffer* buffer = arguments[i];
    require(buffer != nullptr, "argument {} is null", i);
    const Shape& wanted = parameters.shapes[i];
    if (buffer->shape() != wanted && !is_token(buffer->shape(), wanted)) {
      require(is_packed_flags(buffer->shape(), wanted),
              "argument {} is {}, but the program takes {}", i, buffer->shape(), wanted);
      packed_flags_.emplace_back(i, wanted.count());
    }
    if (buffer->space->device != device) {
      invalid("argument {} is on {}, but the program runs on {}{}", i,
              buffer->space->device->description->text, device->description->text,
              buffer->space->device->client == device->client ? "" : " of another client");
    }
    try {
      auto [contents, exposed] = buffer->read();
      if (!contents.ready().succeeded()) awaited_.push_back(contents.ready());
      if (exposed) {
        exposed_.push_back(
            {i, std::ranges::binary_search(parameters.donated, i) && !contains(kept, i)});
      }
      contents_.push_back(std::move(contents));
    } catch (const Error& error) {
      fail(error.code(), "argument {}: {}", i, error.what());
    }
  }

  donated_.reserve(parameters.donated.size());
  for (const int64_t position : parameters.donated) {
    if (!contains(kept, position)) donated_.emplace_back(arguments[position], position);
  }
  std::sort(donated_.begin(), donated_.end());
  if (!donated_.empty()) refuse_reuse_of_donated(arguments);
}

void Inputs::refuse_reuse_of_donated(std::span<PJRT_Buffer* const> arguments) const {
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    const auto donor =
        std::lower_bound(donated_.begin(), donated_.end(), std::pair(arguments[i], int64_t{0}));
    if (donor == donated_.end() || donor->first != arguments[i] || donor->second == i) continue;
    invalid("argument {} is donated, but the same buffer is also argument {}", donor->second, i);
  }
}

void Inputs::claim() {
  for (const auto& [buffer, position] : donated_) buffer->drop();
}

std::vector<Memory> Inputs::take(ThreadPool& pool) {
  std::vector<Memory> arguments;
  arguments.reserve(contents_.size());
  for (runtime::Contents& contents : contents_) arguments.push_back(std::move(contents).take());
  // A donation hands memory over only if it is writable, and has no external reference or reader.
  for (const auto [position, is_donated] : exposed_) {
    const Memory& memory = arguments[position];
    if (!is_donated || !memory.can_overwrite()) kept_for_host_.push_back(memory);
  }
  for (const auto& [position, count] : packed_flags_) {
    Memory flags = Memory::allocate(count);
    runtime::copy_to_host({ElementType::I1, {count}}, arguments[position].data(), flags.data(), {},
                          pool);
    arguments[position] = std::move(flags);
  }
  return arguments;
}

void Inputs::detach(std::vector<Memory>& results, ThreadPool& pool) const {
  if (kept_for_host_.empty()) return;
  for (Memory& result : results) {
    const auto holds_result = [&](const Memory& kept) {
      return kept.data() <= result.data() &&
             result.data() + result.size() <= kept.data() + kept.size();
    };
    if (std::ranges::any_of(kept_for_host_, holds_result)) {
      result = runtime::duplicate(result, pool);
    }
  }
}

}  // namespace nybble::pjrt
