# The plugin, the bridge and the command.

nybble_layer(abi nybble_base)
nybble_layer(probe nybble_abi)

# A plugin lives in somebody else's process, beside other copies of LLVM and fmt, so it shows one
# symbol. It stays loaded because its threads and the host's callbacks may outlive a dlclose.
function(nybble_plugin name)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE nybble_abi)
  target_link_options(${name} PRIVATE -Wl,--version-script=${exports} -Wl,-z,nodelete
                                      -Wl,--as-needed)
  if(NOT NYBBLE_SANITIZE) # A sanitizer's own functions come from the host.
    target_link_options(${name} PRIVATE -Wl,-z,defs)
  endif()
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

# Objects, so that tests can link the entry points too.
file(GLOB_RECURSE plugin_sources CONFIGURE_DEPENDS src/pjrt/*.cc)
add_library(nybble_pjrt OBJECT ${plugin_sources})
target_link_libraries(nybble_pjrt PUBLIC nybble_abi nybble_reader nybble_runtime)
nybble_precompile(nybble_pjrt layers)

file(GLOB program_command_sources CONFIGURE_DEPENDS src/cli/programs/*.cc)
add_library(nybble_programs OBJECT ${program_command_sources})
target_link_libraries(nybble_programs PUBLIC nybble_reader nybble_runtime)
nybble_precompile(nybble_programs layers)

nybble_plugin(pjrt_nybble)
target_link_libraries(pjrt_nybble PRIVATE nybble_pjrt nybble_programs)
target_link_options(pjrt_nybble PRIVATE -Wl,--entry=nybble_program_commands)

file(GLOB bridge_sources CONFIGURE_DEPENDS src/bridge/*.cc)
nybble_plugin(pjrt_nybble_bridge ${bridge_sources})
nybble_precompile(pjrt_nybble_bridge layers)

file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.cc)
add_executable(nybble ${command_sources})
target_link_libraries(nybble PRIVATE nybble_probe)
target_link_options(nybble PRIVATE -Wl,--as-needed)
# CLI11 and the JSON library are slow to optimise, and neither is ever waited for.
nybble_source_options(-O0 src/cli/main.cc src/cli/vendor.cc)

target_compile_definitions(nybble_pjrt PUBLIC NYBBLE_VERSION="${PROJECT_VERSION}")
target_compile_definitions(nybble_programs PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")
target_compile_definitions(nybble PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")

add_custom_target(products DEPENDS pjrt_nybble pjrt_nybble_bridge nybble)

# The command finds the libraries in ../lib, in the build folder and the Python package alike.
install(TARGETS pjrt_nybble pjrt_nybble_bridge nybble
        LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
