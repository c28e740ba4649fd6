kerntap_program(measure SOURCES measure.c)
