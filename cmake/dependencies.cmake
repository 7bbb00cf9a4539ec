# These are linked statically, so that the plugin needs none of them on the user's machine.

set(missing_packages)

# `find` is find_path, find_library or find_program, and the remaining arguments are its names.
macro(nybble_find find variable package)
  cmake_language(CALL ${find} ${variable} NAMES ${ARGN})
  if(NOT ${variable})
    list(APPEND missing_packages ${package})
  endif()
endmacro()

nybble_find(find_program NYBBLE_LLVM_CONFIG llvm-22-dev llvm-config-22 llvm-config-19 llvm-config)
nybble_find(find_library NYBBLE_ZLIB zlib1g-dev libz.a)
nybble_find(find_path NYBBLE_ZLIB_HEADERS zlib1g-dev zlib.h)
nybble_find(find_library NYBBLE_ZSTD libzstd-dev libzstd.a)
nybble_find(find_path NYBBLE_CLI11 libcli11-dev CLI/CLI.hpp)
nybble_find(find_path NYBBLE_JSON nlohmann-json3-dev nlohmann/json.hpp)
nybble_find(find_path NYBBLE_PROTOZERO libprotozero-dev protozero/pbf_reader.hpp)
# Debian ships fmt as a shared library or as headers. base/fmt.cc compiles the headers once.
nybble_find(find_path NYBBLE_FMT libfmt-dev fmt/format.h)
# This one is carried beside the plugin instead, by ucx.cmake.
nybble_find(find_path NYBBLE_UCX libucx-dev ucp/api/ucp.h)
nybble_find(find_library NYBBLE_UCP libucx-dev ucp)
nybble_find(find_library NYBBLE_UCS libucx-dev ucs)
if(NYBBLE_TESTS)
  nybble_find(find_path NYBBLE_GTEST libgtest-dev gtest/gtest.h)
endif()

function(nybble_llvm_config variable)
  execute_process(COMMAND ${NYBBLE_LLVM_CONFIG} --link-static ${ARGN} OUTPUT_VARIABLE output
                  ERROR_QUIET)
  if(NYBBLE_ARM_ROOT) # This machine's llvm-config knows the places in that too.
    string(REPLACE /usr/lib/ ${NYBBLE_ARM_ROOT}/usr/lib/ output "${output}")
  endif()
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()

if(NYBBLE_LLVM_CONFIG)
  nybble_llvm_config(llvm_version --version)
  nybble_llvm_config(llvm_include --includedir)
  set(generator nativecodegen)
  if(NYBBLE_ARM_ROOT)
    set(generator aarch64codegen)
  endif()
  nybble_llvm_config(llvm_archives --libfiles ${generator} runtimedyld transformutils)
  # llvm-config comes with LLVM's programs, which may be there without its headers and archives.
  if(NOT llvm_version MATCHES "^(19|22)\\." OR NOT EXISTS "${llvm_include}/llvm/IR/Module.h")
    unset(NYBBLE_LLVM_CONFIG CACHE)
    list(APPEND missing_packages llvm-22-dev)
  endif()
endif()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  nybble_needs(${missing_packages})
endif()

find_package(Threads REQUIRED)
include_directories(SYSTEM ${NYBBLE_CLI11} ${NYBBLE_JSON} ${NYBBLE_PROTOZERO} ${NYBBLE_FMT}
                    ${NYBBLE_ZLIB_HEADERS})

add_library(nybble_llvm INTERFACE)
target_include_directories(nybble_llvm SYSTEM INTERFACE ${llvm_include})
target_link_libraries(nybble_llvm INTERFACE ${llvm_archives} ${NYBBLE_ZLIB} ${NYBBLE_ZSTD}
                                            ${CMAKE_DL_LIBS})
if(NYBBLE_ARM_ROOT)
  add_library(nybble_newer_glibc STATIC cmake/newer_glibc.c)
  target_compile_options(nybble_newer_glibc PRIVATE -fvisibility=hidden)
  target_link_libraries(nybble_llvm INTERFACE nybble_newer_glibc)
endif()
# What LLVM allocates with. src/kernel/native/memory_reserve.cc wraps them.
foreach(function malloc calloc realloc _Znwm _Znam _ZnwmRKSt9nothrow_t
                 _ZnwmSt11align_val_tRKSt9nothrow_t)
  target_link_options(nybble_llvm INTERFACE -Wl,--wrap=${function})
endforeach()
target_link_options(nybble_llvm INTERFACE -Wl,--undefined=__wrap_malloc)
# For src/kernel/native/lasting_statics.cc.
target_link_options(nybble_llvm INTERFACE -Wl,--wrap=__cxa_atexit
                    -Wl,--undefined=__wrap___cxa_atexit)
