/* The main thread holds each kind of lock until a second thread has been waiting for it a while. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "minimal.h"

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t quiet_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spin_lock;
static pthread_barrier_t meeting;
static atomic_int reached;

CALLED static void *contend(void *unused)
{
	struct timespec past = { 1, 0 };
	pthread_setname_np(pthread_self(), "contender");
	printf("%d\n", pthread_mutex_timedlock(&queue_lock, &past) == ETIMEDOUT);
	reached = 1;
	pthread_mutex_lock(&queue_lock);
	reached = 2;
	pthread_rwlock_rdlock(&table_lock);
	reached = 3;
	pthread_spin_lock(&spin_lock);
	pthread_mutex_lock(&quiet_lock);
	printf("%d\n", pthread_cond_timedwait(&never, &quiet_lock, &past) == ETIMEDOUT);
	pthread_barrier_wait(&meeting);
	return unused;
}

CALLED static void let_it_wait(int stage)
{
	while (reached < stage)
		usleep(1000);
	usleep(100000);
}

int main(void)
{
	pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
	pthread_barrier_init(&meeting, NULL, 2);
	pthread_mutex_lock(&queue_lock);
	pthread_rwlock_wrlock(&table_lock);
	pthread_spin_lock(&spin_lock);
	pthread_t thread;
	if (pthread_create(&thread, NULL, contend, NULL) != 0)
		return 1;
	let_it_wait(1);
	pthread_mutex_unlock(&queue_lock);
	let_it_wait(2);
	pthread_rwlock_unlock(&table_lock);
	let_it_wait(3);
	pthread_spin_unlock(&spin_lock);
	pthread_barrier_wait(&meeting);
	return pthread_join(thread, NULL);
}
