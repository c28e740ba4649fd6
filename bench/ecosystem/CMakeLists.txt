kerntap_program(make_job SOURCES make_job.c LINK kt_capture)
