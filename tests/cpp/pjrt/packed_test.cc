// Packed types through the C API alone, including those that JAX cannot hold.
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "base/packing.h"
#include "base/scalar.h"
#include "probe/host.h"

namespace nybble::probe {
namespace {

constexpr int64_t kColumns = 264;
constexpr int64_t kDepth = 256;

class Packed : public testing::TestWithParam<ElementType>, public Host {
 protected:
  Packed() : Host(abi::Library(abi::open_library(PLUGIN_PATH)())) {
    std::mt19937 random(type_.bits);
    for (uint8_t& byte : bytes_) byte = random();
  }
  ~Packed() override { call(PJRT_Client_Destroy_Args{.client = client()}); }

  PJRT_Buffer* put_bytes() { return put(bytes_.data(), PJRT_Buffer_Type_U8, {std::ssize(bytes_)}); }

  PJRT_Buffer* bitcast(const Dims& dims) {
    return call(PJRT_Buffer_Bitcast_Args{.buffer = put_bytes(),
                                         .element_type = PJRT_Buffer_Type(type_.pjrt_code),
                                         .dims = dims.data(),
                                         .num_dims = dims.size()})
        .out_buffer;
  }

  PJRT_Buffer* view(const Dims& dims) {
    return call(PJRT_Client_CreateViewOfDeviceBuffer_Args{
                    .client = client(),
                    .device_buffer_ptr = bytes_.data(),
                    .dims = dims.data(),
                    .num_dims = dims.size(),
                    .element_type = PJRT_Buffer_Type(type_.pjrt_code),
                    .device = device()})
        .buffer;
  }

  Bytes raw(PJRT_Buffer* buffer) {
    Bytes bytes(bytes_.size());
    await(call(PJRT_Buffer_CopyRawToHost_Args{
                   .buffer = buffer, .dst = bytes.data(), .transfer_size = std::ssize(bytes)})
              .event);
    return bytes;
  }

  void* address(PJRT_Buffer* buffer) {
    return call(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args{.buffer = buffer}).device_memory_ptr;
  }

  double weight(int64_t index) const {
    const auto* data = reinterpret_cast<const std::byte*>(bytes_.data());
    return decode_number(read_element(data, index, type_.bits), type_.type);
  }

  const ElementTypeInfo& type_ = info(GetParam());
  // MLIR's i1 is a boolean, which converts to 0 or 1.
  std::string name_{type_.type == ElementType::I1 ? "si1" : type_.name};
  Bytes bytes_ = Bytes(kColumns * kDepth * type_.bits / 8);
};

TEST_P(Packed, BytesGoInAndOutUnchanged) {
  for (PJRT_Buffer* buffer : {bitcast({kColumns, kDepth}), view({kColumns, kDepth})}) {
    EXPECT_EQ(raw(buffer), bytes_);
    call(PJRT_Buffer_Destroy_Args{.buffer = buffer});
  }
}

TEST_P(Packed, MultipliesAlongEitherAxis) {
  for (const auto& [axis, rows] : {std::pair(0, 1), {1, 1}, {1, 17}}) {
    const Dims dims = axis == 0 ? Dims{kDepth, kColumns} : Dims{kColumns, kDepth};
    PJRT_LoadedExecutable* product = compile(fmt::format(
        R"(func.func @main(%x: tensor<{0}x{1}xf32>, %w: tensor<{3}x{4}x{5}>) -> tensor<{0}x{2}xf32> {{
          %f = stablehlo.convert %w : (tensor<{3}x{4}x{5}>) -> tensor<{3}x{4}xf32>
          %y = stablehlo.dot_general %x, %f, contracting_dims = [1] x [{6}]
              : (tensor<{0}x{1}xf32>, tensor<{3}x{4}xf32>) -> tensor<{0}x{2}xf32>
          return %y : tensor<{0}x{2}xf32>
        }})",
        rows, kDepth, kColumns, dims[0], dims[1], name_, axis));
    // Small integers, so that every sum is exact.
    std::vector<float> x(rows * kDepth);
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i * 7 % 19) - 9;
    PJRT_Buffer* weights = axis == 0 ? view(dims) : bitcast(dims);
    const Bytes result =
        get(execute(product, {put(x.data(), PJRT_Buffer_Type_F32, {rows, kDepth}), weights})[0]);
    std::vector<float> sums(rows * kColumns);
    std::memcpy(sums.data(), result.data(), result.size());
    for (int64_t j = 0; j < kColumns; j += 7) {
      double expected = 0;
      for (int64_t k = 0; k < kDepth; ++k) {
        expected +=
            x[(rows - 1) * kDepth + k] * weight(axis == 0 ? k * kColumns + j : j * kDepth + k);
      }
      ASSERT_EQ(sums[(rows - 1) * kColumns + j], expected) << axis << ' ' << rows << ' ' << j;
    }
    call(PJRT_Buffer_Destroy_Args{.buffer = weights});
  }
}

// Six bits do not divide a byte, which bitcast_convert requires.
class PackedInBytes : public Packed {};

// The argument is donated, as a result may not otherwise share its memory.
TEST_P(PackedInBytes, BitcastConvertMovesNothing) {
  const std::string as_bytes = fmt::format("tensor<{}xui8>", bytes_.size());
  const std::string packed = fmt::format("tensor<{}x{}x{}>", bytes_.size(), 8 / type_.bits, name_);
  PJRT_Buffer* buffer = put_bytes();
  const void* const place = address(buffer);
  for (const auto& [from, to] : {std::pair(as_bytes, packed), {packed, as_bytes}}) {
    buffer = execute(
        compile(fmt::format(R"(func.func @main(%x: {0} {{jax.buffer_donor = true}}) -> {1} {{
                                              %y = stablehlo.bitcast_convert %x : ({0}) -> {1}
                                              return %y : {1}
                                            }})",
                            from, to)),
        {buffer})[0];
    EXPECT_EQ(address(buffer), place) << to;
    EXPECT_EQ(raw(buffer), bytes_) << to;
  }
}

using enum ElementType;
INSTANTIATE_TEST_SUITE_P(Types, Packed,
                         testing::Values(I1, U1, I2, U2, I4, U4, F4E2M1FN, F6E2M3FN, F6E3M2FN));
INSTANTIATE_TEST_SUITE_P(Types, PackedInBytes, testing::Values(I1, U1, I2, U2, I4, U4, F4E2M1FN));

}  // namespace
}  // namespace nybble::probe
