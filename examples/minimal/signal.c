/*
 * signal [COUNT [JUMP]]: a timer's handler makes a call, on a stack of its own, wherever it finds
 * the program, until it has run COUNT times. With JUMP it leaves by siglongjmp. The numbers of
 * calls go to stderr.
 */
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "minimal.h"

static volatile long handled, wanted, jumps, spins;
static sigjmp_buf place;

CALLED static void count(void)
{
	if (++handled == wanted)
		signal(SIGALRM, SIG_IGN);
}

CALLED static void handler(int number)
{
	(void)number;
	count();
	if (jumps)
		siglongjmp(place, 1);
}

CALLED static void spin(void)
{
	spins++;
}

int main(int argc, char **argv)
{
	wanted = ARGUMENT(1, 200);
	jumps = ARGUMENT(2, 0);
	char above[1 << 16]; /* the frames that it interrupts */
	sigaltstack(&(stack_t){ .ss_sp = above, .ss_size = sizeof above }, NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	if (sigsetjmp(place, 1) == 0)
		setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
	while (handled < wanted)
		spin();
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
	printf("%ld\n", handled);
	fprintf(stderr, "%ld spins\n", spins);
	return 0;
}
