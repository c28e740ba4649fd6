/* recursion [DEPTH]: DEPTH + 1 nested calls of one function. */
#include "minimal.h"

CALLED static long recurse(long depth)
{
	long below = depth > 0 ? recurse(depth - 1) : -1;
	KEEP();
	return below + 1;
}

int main(int argc, char **argv)
{
	printf("%ld\n", recurse(ARGUMENT(1, 100)));
	return 0;
}
