/* An exception passes through two calls and a destructor; then main sleeps, and calls another. */
#include <unistd.h>

#include "minimal.h"

CALLED static void clean_up()
{
	puts("cleaned up");
}

CALLED static void thrower()
{
	throw 7;
}

CALLED static void middle()
{
	struct guard {
		__attribute__((always_inline, no_instrument_function)) ~guard()
		{
			clean_up();
			KEEP();
		}
	} guard;
	thrower();
}

CALLED static void after()
{
	puts("after");
}

int main()
{
	try {
		middle();
	} catch (int value) {
		printf("caught %d\n", value);
	}
	usleep(50000);
	after();
	return 0;
}
