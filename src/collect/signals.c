#include "collect/signals.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scope.h"
#include "wire/link.h"

static const int relayed[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM };

/* Answers each signal number with whether it is pending here, until kerntap goes. */
static _Noreturn void be_witness(int socket)
{
	prctl(PR_SET_NAME, "signal-witness");
	dup2(socket, 0);
	closefrom(1);
	for (char number; read(0, &number, 1) == 1;) {
		sigset_t one;
		sigemptyset(&one);
		sigaddset(&one, number);
		struct timespec patience = kt_timespec(50 * KT_MS);
		char got = (char)(sigtimedwait(&one, NULL, &patience) == number);
		send(0, &got, 1, MSG_NOSIGNAL);
	}
	_exit(0);
}

/* It is orphaned on purpose, so that kerntap's only children are the program's processes. */
static int start_witness(void)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
		return -1;
	pid_t between = fork();
	if (between == 0) {
		if (fork() == 0)
			be_witness(pair[1]);
		_exit(0);
	}
	close(pair[1]);
	if (between > 0)
		waitpid(between, NULL, 0);
	kt_link_set_timeout(pair[0], KT_SECOND);
	return pair[0];
}

enum kt_status kt_signals_open(struct kt_signals *signals, struct kt_error *err)
{
	sigset_t taken;
	sigemptyset(&taken);
	for (size_t i = 0; i < KT_COUNT(relayed); i++)
		sigaddset(&taken, relayed[i]);
	sigaddset(&taken, SIGCHLD);
	sigaddset(&taken, SIGPIPE);
	sigprocmask(SIG_BLOCK, &taken, &signals->original_mask);
	/* Were SIGCHLD ignored, the program's status would be lost. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL },
		  &signals->original_child_action);

	signals->open = true;
	signals->witness = start_witness();
	signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	return signals->fd < 0 ? kt_fail_errno(err, "cannot watch for signals") : KT_OK;
}

void kt_signals_restore(const struct kt_signals *signals)
{
	sigaction(SIGCHLD, &signals->original_child_action, NULL);
	sigprocmask(SIG_SETMASK, &signals->original_mask, NULL);
}

void kt_signals_close(struct kt_signals *signals)
{
	if (!signals->open)
		return;
	kt_signals_relay(signals, 0);
	kt_close_slot(&signals->fd);
	kt_close_slot(&signals->witness);
	/* A closed standard error must not cost the program its exit status. */
	sigaddset(&signals->original_mask, SIGPIPE);
	kt_signals_restore(signals);
	signals->open = false;
}

static bool group_got(const struct kt_signals *signals, char number)
{
	char got = 0;
	return send(signals->witness, &number, 1, MSG_NOSIGNAL) == 1 &&
	       recv(signals->witness, &got, 1, 0) == 1 && got;
}

void kt_signals_relay(struct kt_signals *signals, pid_t program)
{
	for (struct signalfd_siginfo info; read(signals->fd, &info, sizeof info) == sizeof info;) {
		int number = (int)info.ssi_signo;
		if (number == SIGCHLD || number == SIGPIPE)
			continue;
		signals->asked_to_end |= number != SIGUSR1 && number != SIGUSR2;
		signals->from_terminal |= number == SIGINT && info.ssi_code == SI_KERNEL;
		if (program && !(group_got(signals, (char)number) && getpgid(program) == getpgrp()))
			kill(program, number);
	}
}
