pkg_check_modules(test_mpi QUIET IMPORTED_TARGET ompi-c)
if(test_mpi_FOUND)
  kerntap_program(mpi_job SOURCES mpi_job.c LINK PkgConfig::test_mpi)
  add_library(mpi_job_module MODULE mpi_job.c)
  target_link_libraries(mpi_job_module PRIVATE PkgConfig::test_mpi)
  set_target_properties(mpi_job_module PROPERTIES C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
