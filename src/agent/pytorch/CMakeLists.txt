kerntap_agent_folder()
configure_file(sitecustomize.py ${PROJECT_BINARY_DIR}/lib/kerntap/python/sitecustomize.py COPYONLY)
