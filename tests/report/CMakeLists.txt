kerntap_program(make_capture SOURCES make_capture.c LINK kt_capture)
