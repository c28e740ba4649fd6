/* How every kerntap function reports failure. */
#ifndef KERNTAP_ERROR_H
#define KERNTAP_ERROR_H

#include <stdint.h>

enum kt_status {
	KT_OK,
	KT_NOMEM,
	KT_IO,
	KT_CORRUPT,	/* a file is damaged, or is not what it claims to be */
	KT_INVALID,	/* well-formed input that cannot be acted on */
	KT_UNAVAILABLE, /* this build or this machine lacks something */
	KT_DRIVER,	/* a vendor's library failed */
	KT_USAGE,	/* the command line is wrong */
};

/* Owned by the caller; filling it needs no allocation. */
struct kt_error {
	int32_t status; /* an enum kt_status */
	int32_t native; /* errno or the vendor's code; 0 if neither */
	char what[760]; /* the file, the place and the cause */
	char hint[256]; /* what the user can try next; may be empty */
};

#endif
