// Loads a PJRT plugin directly, and negates int4 values that stay packed all the way.
//
//   cc -Isrc examples/c/packed_int4.c -o packed_int4 -ldl && ./packed_int4 "$(nybble path)"
//
// OpenXLA's pjrt_c_api.h serves as well as the header below.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/pjrt.h"

static const PJRT_Api* api;

static void check(PJRT_Error* error) {
  if (error == NULL) return;
  PJRT_Error_Message_Args args = {PJRT_Error_Message_Args_STRUCT_SIZE, .error = error};
  api->PJRT_Error_Message(&args);
  fprintf(stderr, "%.*s\n", (int)args.message_size, args.message);
  exit(1);
}

// Calls a function, and leaves its arguments and results in a variable called `name`.
#define CALL(name, Function, ...)                                                  \
  PJRT_##Function##_Args name = {PJRT_##Function##_Args_STRUCT_SIZE, __VA_ARGS__}; \
  check(api->PJRT_##Function(&(name)))

static void await(PJRT_Event* event) {
  CALL(awaited, Event_Await, .event = event);
  CALL(destroyed, Event_Destroy, .event = event);
}

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  void* get_api = library != NULL ? dlsym(library, "GetPjrtApi") : NULL;
  if (get_api == NULL) {
    fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "usage: packed_int4 PLUGIN.so");
    return 1;
  }
  api = ((const PJRT_Api* (*)(void))get_api)();

  CALL(initialized, Plugin_Initialize, .extension_start = NULL);
  CALL(created, Client_Create, .num_options = 0);
  PJRT_Client* client = created.client;
  CALL(devices, Client_AddressableDevices, .client = client);

  char code[] =
      "func.func @main(%x: tensor<8xi4>) -> tensor<8xi4> {\n"
      "  %y = stablehlo.negate %x : tensor<8xi4>\n"
      "  return %y : tensor<8xi4>\n"
      "}";
  const PJRT_Program program = {PJRT_Program_STRUCT_SIZE, .code = code, .code_size = strlen(code),
                                .format = "mlir", .format_size = 4};
  CALL(compiled, Client_Compile, .client = client, .program = &program);

  // 1, 2, 3, 4, -1, -2, 7, 0, with the first of each pair in the low four bits. They go in as
  // bytes, and a bitcast relabels them without a copy. Client_CreateViewOfDeviceBuffer with the
  // type S4 would use this very memory instead.
  const uint8_t packed[] = {0x21, 0x43, 0xef, 0x07};
  const int64_t byte_count = sizeof(packed);
  const int64_t element_count = 2 * byte_count;
  CALL(bytes, Client_BufferFromHostBuffer, .client = client, .data = packed,
       .type = PJRT_Buffer_Type_U8, .dims = &byte_count, .num_dims = 1,
       .device = devices.addressable_devices[0]);
  await(bytes.done_with_host_buffer);
  CALL(int4, Buffer_Bitcast, .buffer = bytes.buffer, .element_type = PJRT_Buffer_Type_S4,
       .dims = &element_count, .num_dims = 1);

  PJRT_ExecuteOptions options = {PJRT_ExecuteOptions_STRUCT_SIZE};
  PJRT_Buffer* result = NULL;
  PJRT_Buffer* const* arguments = &int4.out_buffer;
  PJRT_Buffer** results = &result;
  CALL(executed, LoadedExecutable_Execute, .executable = compiled.executable, .options = &options,
       .argument_lists = &arguments, .num_devices = 1, .num_args = 1, .output_lists = &results);

  // A raw copy keeps the packing. Buffer_ToHostBuffer would give each element a byte.
  uint8_t out[sizeof(packed)];
  CALL(copied, Buffer_CopyRawToHost, .buffer = result, .dst = out, .transfer_size = byte_count);
  await(copied.event);
  printf("packed in:  %02x %02x %02x %02x\n", packed[0], packed[1], packed[2], packed[3]);
  printf("packed out: %02x %02x %02x %02x\n", out[0], out[1], out[2], out[3]);

  PJRT_Buffer* buffers[] = {bytes.buffer, int4.out_buffer, result};
  for (size_t i = 0; i < 3; ++i) {
    CALL(freed, Buffer_Destroy, .buffer = buffers[i]);
  }
  CALL(unloaded, LoadedExecutable_Destroy, .executable = compiled.executable);
  CALL(closed, Client_Destroy, .client = client);
  return 0;
}
