/* pthreads [COUNT]: creates and joins a worker, COUNT times. With 0, its one attempt fails. */
#include <pthread.h>

#include "minimal.h"

CALLED static void *worker(void *argument)
{
	pthread_setname_np(pthread_self(), "worker");
	return argument;
}

int main(int argc, char **argv)
{
	long count = ARGUMENT(1, 1);
	pthread_t thread;
	if (count == 0) {
		pthread_attr_t huge;
		pthread_attr_init(&huge);
		pthread_attr_setstacksize(&huge, (size_t)1 << 60);
		printf("%d\n", pthread_create(&thread, &huge, worker, NULL));
	}
	for (void *result; count > 0; count--)
		if (pthread_create(&thread, NULL, worker, (void *)42) != 0 ||
		    pthread_join(thread, &result) != 0 || result != (void *)42)
			return 1;
	return 0;
}
