if(KERNTAP_HAVE_ROCM)
  kerntap_agent_folder()
  target_include_directories(kerntap-agent SYSTEM PRIVATE ${KERNTAP_ROCM_INCLUDE})
endif()
