/* Expands schema.def with whichever of TABLE, COLUMN and END are defined, then forgets them. */
#ifndef TABLE
#define TABLE(table, singular, description)
#endif
#ifndef COLUMN
#define COLUMN(name, type, role, description)
#endif
#ifndef END
#define END(singular)
#endif

#include "capture/schema.def"

#undef TABLE
#undef COLUMN
#undef END
