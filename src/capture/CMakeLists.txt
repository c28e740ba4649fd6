pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)
kerntap_module(capture LINK kt_base PkgConfig::zstd)
# The codec's loops are a few instructions each, so their own upkeep is much of their time.
file(GLOB codec_sources codec/*.c)
set_source_files_properties(${codec_sources} PROPERTIES COMPILE_OPTIONS -funroll-loops)
