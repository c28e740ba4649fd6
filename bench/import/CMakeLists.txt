kerntap_program(tokenise SOURCES tokenise.c LINK kt_import)
