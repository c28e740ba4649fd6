/* Everything that a profiled program can ask of kerntap. None of it needs a library. */
#ifndef KERNTAP_KERNTAP_H
#define KERNTAP_KERNTAP_H

#include <kerntap/annotate.h>
#include <kerntap/replay.h>

#endif
