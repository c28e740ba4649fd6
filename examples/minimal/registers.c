/* Arguments and results of every class, and errno, pass through many calls unchanged. */
#include <errno.h>

#include "minimal.h"

struct pair {
	double low, high;
};

CALLED static struct pair spread(double a, double b, double c, double d, double e, double f,
				 double g, double h, double on_stack)
{
	return (struct pair){ a + 2 * b + 3 * c + 4 * d, e - f * g + h / on_stack };
}

CALLED static __int128 widen(long a, long b, long c, long d, long e, long f, long on_stack)
{
	return (__int128)(a + 2 * b + 3 * c) << 64 | (d ^ e ^ f ^ on_stack);
}

CALLED static long double halve(long double value)
{
	return value / 2;
}

/* The compiler sees which registers this leaves alone, and keeps the caller's values in them. */
__attribute__((noinline)) static long plain(long value)
{
	return value * 3 + 1;
}

int main(void)
{
	double real = 0;
	long double extended = 0;
	long whole = 0;
	errno = EDOM;
	for (long i = 1; i <= 100000; i++) {
		double x = (double)i;
		struct pair pair =
			spread(x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8);
		__int128 wide = widen(i, i + 1, i + 2, i + 3, i + 4, i + 5, i + 6);
		whole += plain((long)(wide >> 64)) ^ (long)wide;
		real += pair.low / pair.high;
		extended += halve(x);
	}
	printf("%a %La %ld %d\n", real, extended, whole, errno);
	return 0;
}
