# The library's *.simd.cc files are compiled again for each instruction set above the baseline.
# src/library/simd/vector.h turns the definitions into target attributes.
function(nybble_simd isa definitions)
  add_library(nybble_library_${isa} OBJECT ${ARGN})
  target_compile_definitions(nybble_library_${isa} PRIVATE ${definitions})
  target_link_libraries(nybble_library_${isa} PRIVATE nybble_base)
  # clang-tidy would otherwise check each file several times.
  set_target_properties(nybble_library_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_sources(nybble_library PRIVATE $<TARGET_OBJECTS:nybble_library_${isa}>)
endfunction()

file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS src/library/*.simd.cc)
set(byte_sources src/library/matmul/integer_tiles/kernels.simd.cc
                 src/library/matmul/integer_tiles/spans/kernels.simd.cc
                 src/library/matmul/bytes/kernels.simd.cc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  nybble_simd(AVX2 NYBBLE_AVX2 ${simd_sources})
  nybble_simd(AVX512 NYBBLE_AVX512 ${simd_sources})
  nybble_simd(VNNI "NYBBLE_AVX512;NYBBLE_VNNI" ${byte_sources})
  nybble_simd(BF16 "NYBBLE_AVX512;NYBBLE_BF16" src/library/matmul/bf16_pairs/kernels.simd.cc)
  # Only here does that file hold any code to check.
  set_target_properties(nybble_library_BF16 PROPERTIES EXPORT_COMPILE_COMMANDS ON)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  nybble_simd(DOT NYBBLE_DOT ${byte_sources})
  nybble_simd(I8MM "NYBBLE_DOT;NYBBLE_I8MM" ${byte_sources})
endif()
