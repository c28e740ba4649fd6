if(OpenCL_FOUND)
  kerntap_program(replay-cases SOURCES cases_opencl.c LINK OpenCL::OpenCL Threads::Threads)
endif()
