if(KERNTAP_HAVE_CUDA)
  kerntap_agent_folder()
endif()
