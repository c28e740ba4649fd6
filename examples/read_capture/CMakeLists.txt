kerntap_program(read-capture SOURCES read_capture.c LINK libkerntap)
