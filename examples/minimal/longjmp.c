/* longjmp leaves two calls at once; then main sleeps, and calls another. */
#include <setjmp.h>
#include <unistd.h>

#include "minimal.h"

static jmp_buf place;

CALLED static void jumper(void)
{
	longjmp(place, 7);
}

CALLED static void middle(void)
{
	jumper();
	KEEP();
}

CALLED static void after(void)
{
	puts("after");
}

int main(void)
{
	if (setjmp(place) == 0)
		middle();
	usleep(50000);
	after();
	return 0;
}
