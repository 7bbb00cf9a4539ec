#include "cli/programs/npy.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "reader/attribute.h"
#include "reader/text/scanner.h"

namespace nybble::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

int64_t item_size(ElementType type) { return ceil_div(bit_width(type), 8); }

// Without the byte order.
std::string type_code(ElementType type) {
  const bool is_numpys = !is_packed(type) && (!is_narrow_float(type) || type == ElementType::F16);
  const char kind = is_numpys ? "biufcV"[static_cast<int>(info(type).kind)] : 'V';
  return fmt::format("{}{}", kind, item_size(type));
}

std::string name_of_code(std::string_view code) {
  for (const ElementTypeInfo& row : element_types()) {
    if (code == type_code(row.type) && code[0] != 'V') return std::string(row.numpy_name);
  }
  return reader::quoted(code);
}

struct Header {
  std::string_view descr;
  bool fortran_order = false;
  Dims dims;
};

// A Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
Header parse_header(std::string_view text) {
  reader::text::Scanner in(text, 1);
  const auto string = [&] {
    in.expect("'");
    const size_t start = in.position();
    const size_t end = text.find('\'', start);
    if (end == std::string_view::npos) in.expected("a string");
    in.seek(end + 1);
    return text.substr(start, end - start);
  };
  Header header;
  in.list("{", "}", [&] {
    const std::string_view key = string();
    in.expect(":");
    if (key == "descr") {
      header.descr = string();
    } else if (key == "fortran_order") {
      header.fortran_order = in.identifier() == "True";
    } else {
      in.list("(", ")", [&] { header.dims.push_back(in.dimension()); });
    }
  });
  if (header.descr.empty()) in.expected("'descr'");
  return header;
}

Header take_header(std::string_view& file) {
  require(file.starts_with(kMagic) && file.size() >= 12, "it is not a .npy file");
  const size_t width = file[kMagic.size()] == 1 ? 2 : 4;
  size_t size = 0;
  std::memcpy(&size, &file[8], width);
  const std::string_view text = file.substr(8 + width, size);
  file.remove_prefix(8 + width + text.size());
  try {
    return parse_header(text);
  } catch (const Error& error) {
    invalid("its header is not that of a plain array: {}", error.what());
  }
}

std::string to_row_major(std::string_view data, const Dims& dims, int64_t size) {
  const Dims reversed(dims.rbegin(), dims.rend());
  const Dims strides = row_major_strides(reversed);
  std::string ordered;
  ordered.reserve(data.size());
  for (int64_t i = 0; i * size < std::ssize(data); ++i) {
    int64_t from = 0;
    int64_t rest = i;
    for (size_t axis = 0; axis < dims.size(); rest /= reversed[axis++]) {
      from += rest % reversed[axis] * strides[axis];
    }
    ordered += data.substr(from * size, size);
  }
  return ordered;
}

}  // namespace

Tensor decode_npy(std::string_view file, ElementType type) {
  const Header header = take_header(file);
  const std::string_view code = header.descr.substr(1);
  // ml_dtypes gives E5M2 alone the kind of a float.
  require(code == type_code(type) || (code == "f1" && type == ElementType::F8E5M2),
          "it holds {}, but the program takes {}", name_of_code(code), info(type).numpy_name);
  const Shape shape{type, header.dims};
  validate(shape);
  const int64_t size = item_size(type);
  require(std::ssize(file) == shape.count() * size, "it has {} bytes of data, but {} takes {}",
          file.size(), shape, shape.count() * size);

  std::string data =
      header.fortran_order ? to_row_major(file, shape.dims, size) : std::string(file);
  const int64_t part = item_size(real_type(type));
  for (auto at = data.begin(); header.descr[0] == '>' && at != data.end(); at += part) {
    std::reverse(at, at + part);
  }
  if (type == ElementType::Bool) {
    for (char& byte : data) byte = byte != 0 ? 1 : 0;
  }
  if (!is_packed(type)) return {shape, Memory::copy_of(data.data(), std::ssize(data))};
  Tensor tensor = Tensor::zeros(shape);
  pack(reinterpret_cast<const std::byte*>(data.data()), shape.count(), bit_width(type),
       tensor.memory.data());
  return tensor;
}

std::string encode_npy(const Tensor& tensor) {
  const Shape& shape = tensor.shape;
  std::string dims;
  for (const int64_t size : shape.dims) dims += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}",
                                   type_code(shape.type), dims);
  constexpr int64_t kPreamble = 10;
  header.resize(round_up(kPreamble + std::ssize(header) + 1, 64) - kPreamble - 1, ' ');
  header += '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  const size_t start = file.size();
  file.resize(start + shape.count() * item_size(shape.type));
  auto* data = reinterpret_cast<std::byte*>(file.data() + start);
  if (is_packed(shape.type)) {
    unpack(tensor.memory.data(), shape.count(), bit_width(shape.type), data);
  } else {
    std::copy_n(tensor.memory.data(), shape.bytes(), data);
  }
  return file;
}

}  // namespace nybble::cli
