pkg_check_modules(yajl REQUIRED IMPORTED_TARGET GLOBAL yajl)
pkg_check_modules(xxhash REQUIRED libxxhash)
kerntap_module(base LINK PkgConfig::yajl Threads::Threads m)
