#include "probe/host.h"

#include <algorithm>
#include <cstring>

#include "abi/errors.h"
#include "abi/translate.h"
#include "base/arithmetic.h"
#include "base/os/isolation.h"

namespace nybble::probe {
namespace {

using abi::Struct;

constexpr std::byte kCanary{0xa5};
// A CompileOptionsProto for one replica of one partition, on whichever device.
constexpr std::string_view kOneDevice =
    "\x1a\x0f\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x20\x01\x28\x01";

}  // namespace

void* GuardedPage::place(size_t size) {
  padding_ = round_up(size, 8) - size;
  std::byte* place = end() - padding_ - size;
  std::fill_n(std::fill_n(place, size, std::byte{0}), padding_, kCanary);
  return place;
}

void GuardedPage::require_untouched(std::string_view what) const {
  require(std::count(end() - padding_, end(), kCanary) == padding_, "{} wrote past its struct",
          what);
}

Host::Host(const abi::Library& plugin, abi::Revision revision, size_t growth)
    : plugin_(plugin),
      revision_(revision),
      growth_(growth),
      common_functions_(abi::table_at(std::min(revision, plugin.revision())).functions()) {}

bool Host::expects(Struct function) const {
  return std::ranges::count(common_functions_, function) > 0;
}

void* Host::lay_out(Struct which, const void* newest, GuardedPage& page) const {
  const abi::Dialect dialect(which, revision_);
  const size_t grown = round_up(dialect.end(), 8) + growth_;
  void* place = page.place(growth_ > 0 ? grown : dialect.end());
  dialect.write(newest, place);
  if (growth_ > 0) static_cast<abi::Head*>(place)->struct_size = grown;
  return place;
}

PJRT_Error* Host::invoke(Struct function, void* newest) {
  const std::string_view name = abi::info(function).name;
  if (!plugin_.has(function)) unimplemented("the plugin has no {}", name);
  GuardedPage page;
  void* args = lay_out(function, newest, page);
  note_step(name);
  PJRT_Error* error = plugin_.invoke(function, args);
  // A compiler may write a struct's own padding along with its last field, so only an older
  // layout's is watched.
  const abi::Dialect dialect(function, revision_);
  if (revision_ < plugin_.revision() && !dialect.is_newest()) page.require_untouched(name);
  dialect.read(args, newest);
  if (error != nullptr && function != Struct::Error_GetCode_Args) last_failed_ = name;
  return error;
}

void Host::throw_if_error(PJRT_Error* error) {
  if (error == nullptr) return;
  PJRT_Error_Message_Args message{.error = error, .message = ""};
  PJRT_Error_GetCode_Args code{.error = error};
  PJRT_Error_Destroy_Args destroy{.error = error};
  try_call(message);
  try_call(code);  // A plugin that refuses even this leaves the code unknown.
  const std::string text =
      fmt::format("{}: {}", last_failed_, std::string_view(message.message, message.message_size));
  try_call(destroy);
  throw abi::ErrorWithPayload(code.code, text);
}

PJRT_Client* Host::client() {
  if (client_ != nullptr) return client_;
  if (can_call(Struct::Plugin_Initialize_Args)) call(PJRT_Plugin_Initialize_Args{});
  return client_ = call(PJRT_Client_Create_Args{}).client;
}

PJRT_Device* Host::device() {
  const auto listed = call(PJRT_Client_AddressableDevices_Args{.client = client()});
  require(listed.num_addressable_devices > 0, "the client has no device");
  return listed.addressable_devices[0];
}

PJRT_Memory* Host::memory() {
  if (!can_call(Struct::Device_DefaultMemory_Args)) return nullptr;
  return call(PJRT_Device_DefaultMemory_Args{.device = device()}).memory;
}

PJRT_Buffer* Host::put(const void* data, PJRT_Buffer_Type type, const Dims& dims,
                       const Dims& byte_strides) {
  const auto made = call(PJRT_Client_BufferFromHostBuffer_Args{
      .client = client(),
      .data = data,
      .type = type,
      .dims = dims.data(),
      .num_dims = dims.size(),
      .byte_strides = byte_strides.empty() ? nullptr : byte_strides.data(),
      .num_byte_strides = byte_strides.size(),
      .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes,
      .device = device()});
  await(made.done_with_host_buffer);
  return made.buffer;
}

Bytes Host::get(PJRT_Buffer* buffer, PJRT_Buffer_MemoryLayout* layout) {
  constexpr size_t kMostBytes = size_t{1} << 30;
  PJRT_Buffer_ToHostBuffer_Args args{.src = buffer, .host_layout = layout};
  args.dst_size = call(args).dst_size;
  require(args.dst_size <= kMostBytes, "the plugin asks for {} bytes of room", args.dst_size);
  Bytes bytes(args.dst_size + 1);  // Never null, which would ask for the size again.
  args.dst = bytes.data();
  await(call(args).event);
  bytes.pop_back();
  return bytes;
}

PJRT_LoadedExecutable* Host::compile(std::string_view mlir) {
  std::string code(mlir);
  const PJRT_Program program{
      .code = code.data(), .code_size = code.size(), .format = "mlir", .format_size = 4};
  GuardedPage page;
  return call(PJRT_Client_Compile_Args{
                  .client = client(),
                  .program = static_cast<PJRT_Program*>(lay_out(Struct::Program, &program, page)),
                  .compile_options = kOneDevice.data(),
                  .compile_options_size = kOneDevice.size()})
      .executable;
}

std::vector<PJRT_Buffer*> Host::execute(PJRT_LoadedExecutable* executable,
                                        const std::vector<PJRT_Buffer*>& arguments,
                                        PJRT_ExecuteOptions options) {
  PJRT_Executable* compiled =
      call(PJRT_LoadedExecutable_GetExecutable_Args{.loaded_executable = executable}).executable;
  std::vector<PJRT_Buffer*> results(
      call(PJRT_Executable_NumOutputs_Args{.executable = compiled}).num_outputs);
  call(PJRT_Executable_Destroy_Args{.executable = compiled});

  GuardedPage page;
  PJRT_Buffer* const* argument_list = arguments.data();
  PJRT_Buffer** result_list = results.data();
  call(PJRT_LoadedExecutable_Execute_Args{
      .executable = executable,
      .options = static_cast<PJRT_ExecuteOptions*>(lay_out(Struct::ExecuteOptions, &options, page)),
      .argument_lists = &argument_list,
      .num_devices = 1,
      .num_args = arguments.size(),
      .output_lists = &result_list});
  return results;
}

void Host::await(PJRT_Event* event) {
  if (event == nullptr) return;
  call(PJRT_Event_Await_Args{.event = event});
  call(PJRT_Event_Destroy_Args{.event = event});
}

}  // namespace nybble::probe
