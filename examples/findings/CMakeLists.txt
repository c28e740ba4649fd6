if(OpenCL_FOUND)
  kerntap_program(findings-opencl SOURCES findings_opencl.c LINK OpenCL::OpenCL Threads::Threads)
endif()
kerntap_cuda_program(findings-cuda findings_cuda.cu)
