# The engine between processes. The plugin loads it from a folder of its own, when it joins a job.
# That holds copies of this machine's UCX, so that the user's needs none.

set(engine_destination lib/nybble-ucx)
set(engine_folder ${PROJECT_BINARY_DIR}/${engine_destination})

get_target_property(net_sources nybble_net SOURCES)
set(engine_sources ${net_sources})
list(FILTER engine_sources INCLUDE REGEX /src/net/ucx/)
list(REMOVE_ITEM net_sources ${engine_sources})
set_target_properties(nybble_net PROPERTIES SOURCES "${net_sources}")

set(exports ${PROJECT_SOURCE_DIR}/cmake/ucx_exports.map)
add_library(nybble_ucx MODULE ${engine_sources})
target_include_directories(nybble_ucx SYSTEM PRIVATE ${NYBBLE_UCX})
target_link_libraries(nybble_ucx PRIVATE nybble_base ${NYBBLE_UCP} ${NYBBLE_UCS})
# Unlike the newer RUNPATH, an RPATH also serves the libraries that this one brings in.
target_link_options(nybble_ucx PRIVATE -Wl,--version-script=${exports} -Wl,--disable-new-dtags)
set_target_properties(nybble_ucx PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${engine_folder} LINK_DEPENDS ${exports}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
add_dependencies(nybble_net nybble_ucx)
install(TARGETS nybble_ucx LIBRARY DESTINATION ${engine_destination})

# Debian's UCX needs a newer glibc than that wheel may, so there the user's own serves.
if(NYBBLE_ARM_ROOT)
  return()
endif()

function(nybble_carry source place)
  file(REAL_PATH ${source} source)
  configure_file(${source} ${engine_folder}/${place} COPYONLY)
  get_filename_component(destination ${engine_destination}/${place} DIRECTORY)
  install(FILES ${engine_folder}/${place} DESTINATION ${destination})
endfunction()

cmake_path(GET NYBBLE_UCP PARENT_PATH ucx_folder)
foreach(name ucp uct ucs ucm)
  nybble_carry(${ucx_folder}/lib${name}.so.0 lib${name}.so.0)
endforeach()

# Those for InfiniBand and RoCE load only on a machine that has the verbs libraries.
file(GLOB modules ${ucx_folder}/ucx/libuct_cma.so.0 ${ucx_folder}/ucx/libuct_ib*.so.0)
foreach(module ${modules})
  cmake_path(GET module FILENAME name)
  nybble_carry(${module} ucx/${name})
endforeach()

file(STRINGS ${NYBBLE_UCS} needs_numa REGEX "^libnuma\\.so\\.1$") # Older versions do.
if(needs_numa)
  find_library(NYBBLE_NUMA libnuma.so.1 REQUIRED)
  nybble_carry(${NYBBLE_NUMA} libnuma.so.1)
endif()
