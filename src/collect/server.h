/* Answers the program's processes and `kerntap control`; wire/link.h has the protocol. */
#pragma once

#include <poll.h>

#include "collect/session.h"

struct kt_server {
	char name[64];
	KT_VEC(struct pollfd) watched; /* `wake`, the listening socket, then open connections */
};

/* `wake` is another descriptor that ends a wait when it can be read. */
KT_MUST_CHECK enum kt_status kt_server_open(struct kt_server *server, int wake,
					    struct kt_error *err);
void kt_server_close(struct kt_server *server);

/* Waits up to the timeout for something to happen, then serves every request that has come. */
KT_MUST_CHECK enum kt_status kt_server_serve(struct kt_server *server, struct kt_session *session,
					     int64_t timeout_ns, struct kt_error *err);
