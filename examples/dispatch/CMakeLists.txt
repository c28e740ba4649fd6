if(OpenCL_FOUND)
  kerntap_program(dispatch-opencl SOURCES dispatch_opencl.c LINK OpenCL::OpenCL Threads::Threads)
endif()
kerntap_cuda_program(dispatch-cuda dispatch_cuda.cu)
