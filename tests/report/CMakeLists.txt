kerntap_program(make_capture SOURCES make_capture.c rows.c LINK kt_capture)
if(OpenCL_FOUND)
  kerntap_program(stages SOURCES stages.c LINK OpenCL::OpenCL)
endif()
