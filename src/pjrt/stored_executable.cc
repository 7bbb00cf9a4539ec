#include "pjrt/stored_executable.h"

#include <zlib.h>

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"

namespace nybble::pjrt {
namespace {

constexpr std::string_view kMagic = "NYBBLEXE";
constexpr uint32_t kFormatVersion = 3;
constexpr uint32_t kFirstFormatWithShardings = 3;
constexpr size_t kMaxSourceSize = size_t{4} << 30;  // Protocol buffers count in 32 bits.

struct Header {
  char magic[kMagic.size()];
  uint32_t version;
  uint32_t checksum;
};

enum Field {
  kSource = 1,
  kCompileOptions = 2,
  kClientSettings = 3,
  kMachineCode = 4,
  kResultShardings = 5
};

uint32_t checksum_of(std::string_view body) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
}

}  // namespace

StoredExecutable StoredExecutable::parse(std::string_view bytes) try {
  require(bytes.starts_with(kMagic), "this is not an executable that Nybble serialised");
  Header header{};
  const std::string_view body = bytes.substr(std::min(bytes.size(), sizeof(header)));
  std::memcpy(&header, bytes.data(), bytes.size() - body.size());
  if (header.version > kFormatVersion) {
    unimplemented("the executable has format version {}, and this release reads up to {}",
                  header.version, kFormatVersion);
  }
  if (body.empty() || header.checksum != checksum_of(body)) {
    fail(ErrorCode::DataLoss, "the serialised executable is damaged: its checksum is wrong");
  }
  const auto field = [&](Field tag) -> std::string_view {
    protozero::pbf_reader message(body.data(), body.size());
    if (!message.next(tag, protozero::pbf_wire_type::length_delimited)) return {};
    const protozero::data_view view = message.get_view();
    return {view.data(), view.size()};
  };
  StoredExecutable stored{field(kSource), field(kCompileOptions), field(kClientSettings),
                          field(kMachineCode)};
  if (header.version >= kFirstFormatWithShardings)
    stored.result_shardings = field(kResultShardings);
  return stored;
} catch (const protozero::exception& error) {
  fail(ErrorCode::DataLoss, "the serialised executable is damaged: {}", error.what());
}

std::string StoredExecutable::serialize() const {
  if (source.size() >= kMaxSourceSize) unimplemented("cannot serialise a program of 4 GiB or more");
  std::string bytes(sizeof(Header), '\0');
  protozero::pbf_writer message(bytes);
  message.add_bytes(kSource, source.data(), source.size());
  message.add_bytes(kCompileOptions, compile_options.data(), compile_options.size());
  message.add_bytes(kClientSettings, client_settings.data(), client_settings.size());
  message.add_bytes(kMachineCode, machine_code.data(), machine_code.size());
  message.add_bytes(kResultShardings, std::string(result_shardings.value_or("")));
  Header header{.version = kFormatVersion,
                .checksum = checksum_of(std::string_view(bytes).substr(sizeof(Header)))};
  kMagic.copy(header.magic, kMagic.size());
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

}  // namespace nybble::pjrt
