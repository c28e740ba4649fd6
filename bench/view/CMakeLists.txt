kerntap_program(make_timeline SOURCES make_timeline.c LINK kt_capture)
