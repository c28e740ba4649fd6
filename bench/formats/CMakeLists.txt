kerntap_program(capture-tool SOURCES capture_tool.c LINK kt_capture)
kerntap_program(generate-counters SOURCES generate_counters.c LINK kt_capture)
