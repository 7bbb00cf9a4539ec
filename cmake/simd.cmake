# The library's *.simd.cc files are compiled again for each instruction set above the baseline.
# src/library/simd/vector.h turns the definition into target attributes.
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS src/library/*.simd.cc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(isa AVX2 AVX512)
    add_library(nybble_library_${isa} OBJECT ${simd_sources})
    target_compile_definitions(nybble_library_${isa} PRIVATE NYBBLE_${isa})
    target_link_libraries(nybble_library_${isa} PRIVATE nybble_base)
    # clang-tidy would otherwise check each file three times.
    set_target_properties(nybble_library_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_sources(nybble_library PRIVATE $<TARGET_OBJECTS:nybble_library_${isa}>)
  endforeach()
endif()
