/* Names of kernels and functions, as people read them. The caller frees each result. */
#pragma once

/* The demangled name, or a copy of one that is not mangled or would pass 1 MiB. NULL when memory
 * runs out. */
char *kt_demangle(const char *symbol);

/*
 * The demangled name without its return type, parameters and outer namespaces:
 * "gemm<128, half>" for "void lib::gemm<128, c10::half>(float*, int)". For display only, since
 * overloads share it. NULL when memory runs out.
 */
char *kt_short_name(const char *symbol);

/*
 * Cuts a demangled name down to what people call the function, as "db::Table::put": no return type,
 * template arguments, parameters, or suffix of a compiler's copy, such as ".isra.0".
 */
void kt_name_make_plain(char *name);
