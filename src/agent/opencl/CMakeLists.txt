if(NOT OpenCL_FOUND)
  return()
endif()
kerntap_agent_folder()

# A loader that takes layers, for machines whose own does not (collect/launch.h).
find_library(KERNTAP_OPENCL_LOADER libOpenCL.so.1 PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib64
  NO_DEFAULT_PATH)
if(KERNTAP_OPENCL_LOADER)
  file(REAL_PATH ${KERNTAP_OPENCL_LOADER} loader)
  configure_file(${loader} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/opencl/libOpenCL.so.1 COPYONLY)
endif()
