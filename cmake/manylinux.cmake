# Builds for glibc 2.28, against the libraries that tools/manylinux_libraries.py has fetched.
set(NYBBLE_MANYLINUX "" CACHE PATH "The folder of the libraries for a manylinux build")
if(NOT NYBBLE_MANYLINUX)
  return()
endif()

set(triple x86_64-conda-linux-gnu)
file(GLOB gcc_folder ${NYBBLE_MANYLINUX}/lib/gcc/${triple}/*)
set(CMAKE_SYSROOT_COMPILE ${NYBBLE_MANYLINUX}/${triple}/sysroot)
set(CMAKE_SYSROOT_LINK ${CMAKE_SYSROOT_COMPILE})
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT --gcc-install-dir=${gcc_folder})
endforeach()
# The host's process may already hold a libstdc++ that is too old.
foreach(kind EXE MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libstdc++")
endforeach()
set(CMAKE_PREFIX_PATH ${NYBBLE_MANYLINUX})
set(NYBBLE_LLVM_CONFIG ${NYBBLE_MANYLINUX}/bin/llvm-config)

# The header libraries are the system's, but its glibc, in the same folder, must stay out of sight.
set(header_folder ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${header_folder})
foreach(name CLI fmt nlohmann protozero)
  file(CREATE_LINK /usr/include/${name} ${header_folder}/${name} SYMBOLIC)
endforeach()
list(APPEND CMAKE_INCLUDE_PATH ${header_folder})
