/* Hooks the calls that wait for a lock. One that is free is taken at once, and leaves no record. */
#include <pthread.h>

#include "agent/host/host.h"
#include "agent/host/returns.h"

static bool begin(enum kt_wire_wait_kind kind, const volatile void *lock, const void *caller)
{
	return kt_host.locks && !kt_host_is_agent(caller) &&
	       kt_wait_begin(kind, (const uint64_t[4]){ (uintptr_t)lock,
							kt_return_real((uintptr_t)caller) });
}

#define WAIT(kind, call)                                             \
	bool begun = begin(kind, lock, __builtin_return_address(0)); \
	int result = call;                                           \
	if (begun)                                                   \
		kt_wait_end(result);                                 \
	return result

/* Whatever the attempt says but "busy", such as a robust mutex's EOWNERDEAD, is the answer. */
#define LOCK(kind, name, attempt, parameters, arguments) \
	KT_EXPORT int name parameters                    \
	{                                                \
		if (!kt_host.locks)                      \
			return KT_NEXT(name) arguments;  \
		int tried = attempt(lock);               \
		if (tried != EBUSY)                      \
			return tried;                    \
		WAIT(kind, KT_NEXT(name) arguments);     \
	}

#define LOCK_FAMILY(kind, type, plain, timed, clocked, attempt)                                    \
	LOCK(kind, plain, attempt, (type * lock), (lock))                                          \
	LOCK(kind, timed, attempt, (type * lock, const struct timespec *until), (lock, until))     \
	LOCK(kind, clocked, attempt, (type * lock, clockid_t clock, const struct timespec *until), \
	     (lock, clock, until))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

LOCK_FAMILY(KT_WAIT_MUTEX, pthread_mutex_t, pthread_mutex_lock, pthread_mutex_timedlock,
	    pthread_mutex_clocklock, pthread_mutex_trylock)
LOCK_FAMILY(KT_WAIT_RWLOCK, pthread_rwlock_t, pthread_rwlock_rdlock, pthread_rwlock_timedrdlock,
	    pthread_rwlock_clockrdlock, pthread_rwlock_tryrdlock)
LOCK_FAMILY(KT_WAIT_RWLOCK, pthread_rwlock_t, pthread_rwlock_wrlock, pthread_rwlock_timedwrlock,
	    pthread_rwlock_clockwrlock, pthread_rwlock_trywrlock)
LOCK(KT_WAIT_SPINLOCK, pthread_spin_lock, pthread_spin_trylock, (pthread_spinlock_t * lock), (lock))

/* Unless asked for this one, the loader may hand out a version for another layout. */
#define CONDITION_VERSION "GLIBC_2.3.2"

KT_EXPORT int pthread_cond_wait(pthread_cond_t *lock, pthread_mutex_t *mutex)
{
	WAIT(KT_WAIT_CONDITION, KT_NEXT_VERSION(pthread_cond_wait, CONDITION_VERSION)(lock, mutex));
}

KT_EXPORT int pthread_cond_timedwait(pthread_cond_t *lock, pthread_mutex_t *mutex,
				     const struct timespec *until)
{
	WAIT(KT_WAIT_CONDITION,
	     KT_NEXT_VERSION(pthread_cond_timedwait, CONDITION_VERSION)(lock, mutex, until));
}

KT_EXPORT int pthread_cond_clockwait(pthread_cond_t *lock, pthread_mutex_t *mutex, clockid_t clock,
				     const struct timespec *until)
{
	WAIT(KT_WAIT_CONDITION, KT_NEXT(pthread_cond_clockwait)(lock, mutex, clock, until));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
