# Parsing the standard headers is most of the time that a typical file takes to compile.
set(NYBBLE_STANDARD_HEADERS <algorithm> <array> <atomic> <cmath> <functional> <map> <memory> <mutex>
    <optional> <span> <string> <unordered_map> <unordered_set> <vector> <fmt/core.h>)

# The first target of a family compiles the headers, and the others, whose options must be the
# same, use its copy. Further arguments are more headers.
function(nybble_precompile target family)
  get_property(owner GLOBAL PROPERTY nybble_precompiled_${family})
  if(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  else()
    target_precompile_headers(${target} PRIVATE ${NYBBLE_STANDARD_HEADERS} ${ARGN})
    set_property(GLOBAL PROPERTY nybble_precompiled_${family} ${target})
  endif()
endfunction()

# A file with options of its own cannot use them.
function(nybble_source_options options)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${options}"
                                                 SKIP_PRECOMPILE_HEADERS ON)
endfunction()
