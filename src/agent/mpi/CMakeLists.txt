add_library(kerntap-mpi SHARED mpi.c)
target_link_libraries(kerntap-mpi PRIVATE kerntap-agent ${CMAKE_DL_LIBS})
target_link_options(kerntap-mpi PRIVATE LINKER:-z,nodelete)
set_target_properties(kerntap-mpi PROPERTIES BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN")
