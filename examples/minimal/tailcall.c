/* tailcall [COUNT]: two functions end by jumping to each other, COUNT times in all. */
#include "minimal.h"

static long pong(long left);

CALLED static long ping(long left)
{
	return left > 0 ? pong(left - 1) : 1;
}

CALLED static long pong(long left)
{
	return left > 0 ? ping(left - 1) : 2;
}

CALLED static void after(long value)
{
	printf("%ld\n", value);
}

int main(int argc, char **argv)
{
	after(ping(ARGUMENT(1, 2)));
	return 0;
}
