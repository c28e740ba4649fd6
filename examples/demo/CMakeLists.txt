if(OpenCL_FOUND)
  kerntap_program(heat SOURCES heat.c LINK OpenCL::OpenCL ${CMAKE_DL_LIBS})
endif()
