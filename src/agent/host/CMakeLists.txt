file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(kerntap-host SHARED ${sources})
target_link_libraries(kerntap-host PRIVATE kerntap-agent Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(kerntap-host PRIVATE -ftls-model=initial-exec -fno-plt -U_FORTIFY_SOURCE)
target_link_options(kerntap-host PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--gc-sections)
set_target_properties(kerntap-host PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN")

# These run between a patched function and its caller, with the vector registers live.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set_source_files_properties(calls.c returns.c PROPERTIES COMPILE_OPTIONS "-mgeneral-regs-only;-fno-builtin")
endif()
