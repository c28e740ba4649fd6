pkg_check_modules(zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)
kerntap_module(capture LINK kt_base PkgConfig::zstd)
