if(OpenCL_FOUND)
  kerntap_agent_folder()
endif()
