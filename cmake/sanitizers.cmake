# NYBBLE_SANITIZE is `address` (with UBSan), `fuzzer` (the same, with coverage) or `thread`.
set(NYBBLE_SANITIZE "" CACHE STRING "Build under a sanitizer: address, fuzzer or thread")
if(NOT NYBBLE_SANITIZE)
  return()
endif()

# PJRT's tables hold functions of many types as one, and hosts pass enumerators that we lack.
set(address_flags -fsanitize=address,undefined -fno-sanitize=function,vptr,enum)
set(fuzzer_flags ${address_flags} -fsanitize=fuzzer-no-link)
set(thread_flags -fsanitize=thread -O0) # Its tests take far less time than optimising would.
if(NOT DEFINED ${NYBBLE_SANITIZE}_flags)
  message(FATAL_ERROR "NYBBLE_SANITIZE is address, fuzzer or thread, not ${NYBBLE_SANITIZE}.")
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS")
add_compile_options(${${NYBBLE_SANITIZE}_flags} -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(${${NYBBLE_SANITIZE}_flags})

# LLVM's archives are not instrumented, and its headers must agree with them.
nybble_source_options(-fno-sanitize=all
                      src/kernel/native/llvm_ir.cc src/kernel/native/llvm_target.cc src/kernel/native/native.cc)

nybble_source_options(-DNYBBLE_SANITIZED src/base/scratch_cache.cc)

# Coverage of the innermost loops would only slow a fuzzer down.
file(GLOB_RECURSE simd_sources src/library/*.simd.cc)
nybble_source_options("-DNYBBLE_SANITIZED;-O0;-Wno-psabi;-fno-sanitize=fuzzer-no-link"
                      ${simd_sources})
