/* A coroutine on a stack of its own leaves and comes back in the middle of a call. */
#include <ucontext.h>

#include "minimal.h"

static ucontext_t outside, inside;
static char stack[1 << 16];

CALLED static void yield(int value)
{
	printf("yields %d\n", value);
	swapcontext(&inside, &outside);
	KEEP();
}

CALLED static void produce(void)
{
	yield(1);
	yield(2);
	puts("done");
}

CALLED static void resume(void)
{
	swapcontext(&outside, &inside);
	KEEP();
}

int main(void)
{
	getcontext(&inside);
	inside.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
	inside.uc_link = &outside;
	makecontext(&inside, produce, 0);
	for (int i = 0; i < 3; i++)
		resume();
	return 0;
}
