# Everything is linked statically, so that the plugin needs nothing on the user's machine.

function(nybble_require found package)
  if(NOT found)
    message(FATAL_ERROR "Nybble needs the Debian or Ubuntu package ${package}. "
                        "`make deps` installs every build dependency.")
  endif()
endfunction()

function(nybble_require_header header package)
  string(MAKE_C_IDENTIFIER NYBBLE_${package} variable)
  find_path(${variable} ${header})
  nybble_require("${${variable}}" ${package})
endfunction()

find_package(Threads REQUIRED)

nybble_require_header(CLI/CLI.hpp libcli11-dev)
nybble_require_header(nlohmann/json.hpp nlohmann-json3-dev)
nybble_require_header(protozero/pbf_reader.hpp libprotozero-dev)

# Debian ships fmt as a shared library or as headers. base/fmt.cc compiles the headers once.
nybble_require_header(fmt/format.h libfmt-dev)
add_library(nybble_fmt INTERFACE)

find_program(NYBBLE_LLVM_CONFIG llvm-config-22)
nybble_require("${NYBBLE_LLVM_CONFIG}" llvm-22-dev)
function(nybble_llvm_config variable)
  execute_process(COMMAND ${NYBBLE_LLVM_CONFIG} --link-static ${ARGN} OUTPUT_VARIABLE output
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()
nybble_llvm_config(llvm_include --includedir)
nybble_llvm_config(llvm_archives --libfiles nativecodegen runtimedyld transformutils)
find_library(NYBBLE_ZLIB libz.a)
nybble_require("${NYBBLE_ZLIB}" zlib1g-dev)
find_library(NYBBLE_ZSTD libzstd.a)
nybble_require("${NYBBLE_ZSTD}" libzstd-dev)
add_library(nybble_llvm INTERFACE)
target_include_directories(nybble_llvm SYSTEM INTERFACE ${llvm_include})
target_link_libraries(nybble_llvm INTERFACE ${llvm_archives} ${NYBBLE_ZLIB} ${NYBBLE_ZSTD}
                                            ${CMAKE_DL_LIBS})
