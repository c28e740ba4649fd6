/* A thread is cancelled inside two calls, and its destructor still runs. */
#include <pthread.h>
#include <unistd.h>

#include "minimal.h"

CALLED static void sleeper()
{
	pthread_cancel(pthread_self());
	pause();
	KEEP();
}

CALLED static void *worker(void *)
{
	struct guard {
		__attribute__((always_inline, no_instrument_function)) ~guard()
		{
			puts("cleaned up");
		}
	} guard;
	sleeper();
	return nullptr;
}

int main()
{
	pthread_t thread;
	void *result = nullptr;
	if (pthread_create(&thread, nullptr, worker, nullptr) == 0)
		pthread_join(thread, &result);
	printf("%d\n", result == PTHREAD_CANCELED);
	return 0;
}
