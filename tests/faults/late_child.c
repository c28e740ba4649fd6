/* A daemon whose parent has long ended by the time that the agent's fork handler runs in it. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void dawdle(void)
{
	usleep(500000);
}

/* This runs before any library's constructor, so its handler comes first in the child. */
static void add_handler(void)
{
	pthread_atfork(NULL, NULL, dawdle);
}
__attribute__((section(".preinit_array"), used)) static void (*const first)(void) = add_handler;

__attribute__((noinline)) static void leaf(void)
{
	puts("done");
}

int main(void)
{
	if (daemon(1, 1) != 0)
		return 2;
	leaf();
	return 0;
}
