/* Forks inside a call, from which both processes return. */
#include <sys/wait.h>
#include <unistd.h>

#include "minimal.h"

CALLED static pid_t split(void)
{
	pid_t child = fork();
	KEEP();
	return child;
}

CALLED static int in_child(void)
{
	return 5;
}

CALLED static void in_parent(pid_t child)
{
	int status;
	if (waitpid(child, &status, 0) == child)
		printf("%d\n", WEXITSTATUS(status));
}

int main(void)
{
	pid_t child = split();
	int status = 0;
	if (child == 0)
		status = in_child();
	else
		in_parent(child);
	KEEP();
	return status;
}
