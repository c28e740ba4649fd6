/* exit [CRASH]: exits with 3 from inside two calls, or with CRASH is killed there. */
#include <signal.h>

#include "minimal.h"

CALLED static void at_exit(void)
{
	puts("at exit");
}

CALLED static void leaver(long crash)
{
	if (crash)
		raise(SIGKILL);
	exit(3);
}

CALLED static void middle(long crash)
{
	leaver(crash);
	KEEP();
}

int main(int argc, char **argv)
{
	atexit(at_exit);
	middle(ARGUMENT(1, 0));
	return 0;
}
