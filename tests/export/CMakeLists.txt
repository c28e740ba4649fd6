kerntap_program(sample-capture SOURCES sample_capture.c LINK kt_capture)
