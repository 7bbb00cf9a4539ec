// The memory layouts of XLA's foreign function interface, version 0.6. Handlers that were built for
// 0.1 or later differ from it only in their state and their instantiate stage.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

namespace nybble::runtime::ffi {

// Most structs begin with their size and a list of extensions.
template <class Self>
struct Head {  // NOLINT(bugprone-crtp-constructor-accessibility): it must stay an aggregate.
  size_t struct_size = sizeof(Self);
  void* extensions = nullptr;
};

enum class Stage : int { Instantiate, Prepare, Initialize, Execute };
enum class AttributeKind : int { Array = 1, Dictionary, Scalar, String };
constexpr int kBufferKind = 1;
// XLA:CPU aligns every buffer to this, and handlers rely on it.
constexpr size_t kBufferAlignment = 64;

struct Bytes {
  const char* data;
  size_t size;
};

struct Scalar {
  int type;
  const void* value;
};

struct Array {
  int type;
  size_t size;
  const void* data;
};

struct Buffer : Head<Buffer> {
  int type;
  void* data;
  int64_t rank;
  const int64_t* dims;
};

struct Buffers : Head<Buffers> {
  int64_t size;
  const int* kinds;
  Buffer* const* buffers;
};

struct Attributes : Head<Attributes> {
  int64_t size;
  const AttributeKind* kinds;
  const Bytes* const* names;
  const void* const* values;
};

struct Version : Head<Version> {
  int major = 0;
  int minor = 6;
};

struct Metadata {
  size_t struct_size = sizeof(Metadata);
  Version version;
  uint32_t traits = 0;
  int64_t state_type = 0;
};

// A handler that finds this among a frame's extensions only describes itself.
struct MetadataRequest {
  size_t struct_size = sizeof(MetadataRequest);
  int type = 1;
  void* next = nullptr;
  Metadata* metadata;
};

// Handlers see these three only as pointers, and an Error likewise.
struct Api;
struct Context;
class Future;

struct CallFrame {
  // Handlers demand exactly this size, which leaves out the last field.
  size_t struct_size = sizeof(CallFrame) - sizeof(void*);
  void* extensions = nullptr;
  const Api* api;
  Context* context;
  Stage stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
  Future* future = nullptr;  // Set by a handler that finishes later.
};

using Handler = Error*(CallFrame* frame);

// The table of functions through which handlers call back.
const Api* api();

}  // namespace nybble::runtime::ffi
