kerntap_program(repeat_capture SOURCES repeat_capture.c LINK kt_capture)
