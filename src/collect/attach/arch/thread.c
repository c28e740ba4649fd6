#include "collect/attach/arch/thread.h"

#include <errno.h>

#if KT_CAN_STOP_THREADS
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/scope.h"

/* What the kernel has in rax while it decides whether to restart a call. */
enum { RESTART_SYS = 512, RESTART_ALWAYS, RESTART_UNLESS_HANDLED, RESTART_BLOCK = 516 };
enum { RED_ZONE_BYTES = 128, VECTOR_BYTES = 4096, CALLEE_BYTES = 12 << 10, MOST_PARTS = 1024 };
enum { DIRECTION_FLAG = 1 << 10, SYSCALL_BYTES = 2, CODE_SEGMENT_64 = 0x33 };

/* It ends at the thread's red zone. The stub has its address in rbx. */
struct frame {
	uint64_t token, thread, blocked_signals, earlier_signals;
	int64_t rest_call; /* that does what the interrupted call left undone, or -1 */
	uint64_t rest_arguments[4];
	uint64_t rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, flags,
		rip;
};

_Static_assert(offsetof(struct frame, rest_call) == 32 && offsetof(struct frame, rax) == 72 &&
		       sizeof(struct kt_loader_call) == 4096 &&
		       offsetof(struct kt_gate, forks) == 8,
	       "the stub has these numbers");

/*
 * It does not return through rt_sigreturn, which would make the kernel forget how much of a sleep
 * is left. The fork's handlers come last, so that they keep their addresses if the rest changes.
 */
__asm__(".pushsection .rodata\n"
	".irp name, kt_stub_code, kt_stub_code_end, stub_has_started_loader, "
	"kt_stub_before_fork, kt_stub_in_parent, kt_stub_in_child\n"
	"	.globl \\name; .hidden \\name\n"
	".endr\n"
	".balign 8\n"
	"kt_stub_code:\n"
	"	cmpq $0, (%rbx); je 1f\n"
	"	mov $14, %eax; mov $2, %edi\n" /* rt_sigprocmask(SIG_SETMASK) */
	"	lea 16(%rbx), %rsi; xor %edx, %edx; mov $8, %r10d; syscall\n"
	"	mov $0x800e7, %eax; xor %edx, %edx; xsave64 (%rsp)\n"
	"	call *.Lerrno_location(%rip); mov %rax, %r12; mov (%rax), %r13d\n"
	"	lea 8(%rbx), %rdi; xor %esi, %esi; lea .Lloader(%rip), %rdx; mov (%rbx), %rcx\n"
	"	call *.Lpthread_create(%rip)\n"
	"	mov %r13d, (%r12)\n"
	"	mov $0x800e7, %eax; xor %edx, %edx; xrstor64 (%rsp)\n"
	"	mov $14, %eax; mov $2, %edi\n"
	"	lea 24(%rbx), %rsi; xor %edx, %edx; mov $8, %r10d; syscall\n"
	"stub_has_started_loader:\n"
	"1:	mov 32(%rbx), %rax; test %rax, %rax; js 2f\n"
	"	mov 40(%rbx), %rdi; mov 48(%rbx), %rsi; mov 56(%rbx), %rdx; mov 64(%rbx), %r10\n"
	"	xor %r8d, %r8d; xor %r9d, %r9d; syscall\n"
	"	test %rax, %rax; jle 2f; add %rax, 72(%rbx)\n"
	"2:	lea 72(%rbx), %rsp\n"
	"	pop %rax; pop %rbx; pop %rcx; pop %rdx; pop %rsi; pop %rdi; pop %rbp; pop %r8\n"
	"	pop %r9; pop %r10; pop %r11; pop %r12; pop %r13; pop %r14; pop %r15; popfq\n"
	"	ret $128\n"

	".Lloader:\n"
	"	push %rbx; push %r12; sub $4104, %rsp; mov %rdi, %r12\n"
	"	mov $41, %eax; mov $1, %edi\n" /* socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC) */
	"	mov $0x80005, %esi; xor %edx, %edx; syscall\n"
	"	mov %eax, %ebx; test %eax, %eax; js 3f\n"
	"	mov .Laddress(%rip), %rax; mov %rax, (%rsp); mov %r12d, 8(%rsp)\n"
	"	mov $42, %eax; mov %ebx, %edi; mov %rsp, %rsi; mov $12, %edx; syscall\n" /* connect
											  */
	"	mov %rsp, %rax\n"
	"1:	mov %rax, (%rsp); mov $44, %eax; mov %ebx, %edi\n" /* sendto(MSG_NOSIGNAL) */
	"	mov %rsp, %rsi; mov $8, %edx; mov $0x4000, %r10d\n"
	"	xor %r8d, %r8d; xor %r9d, %r9d; syscall\n"
	"	test %rax, %rax; jle 2f\n"
	"	xor %eax, %eax; mov $4096, %edx; syscall\n" /* read */
	"	test %rax, %rax; jle 2f; cmp (%rsp), %r12; jne 2f\n"
	"	mov 16(%rsp), %rdi; mov 24(%rsp), %rsi; mov 32(%rsp), %rdx; mov 40(%rsp), %rcx\n"
	"	xor %eax, %eax; call *8(%rsp); jmp 1b\n"
	"2:	mov $3, %eax; syscall\n" /* close */
	"	mov .Lgate(%rip), %rax; movl $0, (%rax)\n"
	"3:	xor %eax, %eax; add $4104, %rsp; pop %r12; pop %rbx; ret\n"
	".Laddress: .short 1; .byte 0; .ascii \"" KT_LOADER_NAME "\"\n"

	".balign 8\n"
	"kt_stub_before_fork:\n"
	"	mov .Lgate(%rip), %r9; lock incl 8(%r9); mov $1000, %r8d\n"
	"1:	mov $39, %eax; syscall\n" /* getpid */
	"	cmp (%r9), %eax; jne 2f\n"
	"	mov $7, %eax; xor %esi, %esi; mov $1, %edx; syscall\n" /* poll nothing for 1 ms */
	"	dec %r8d; jnz 1b\n"
	"2:	ret\n"
	"kt_stub_in_parent: mov .Lgate(%rip), %rax; lock decl 8(%rax); ret\n"
	"kt_stub_in_child: mov .Lgate(%rip), %rax; movl $0, 8(%rax); ret\n"
	".balign 8\n"
	"kt_stub_code_end:\n"
	".Lpthread_create: .quad 0\n"
	".Lerrno_location: .quad 0\n"
	".Lgate: .quad 0\n"
	".popsection");

extern const uint8_t stub_has_started_loader[]; /* after the call that unblocks signals */

static bool is_restart(int64_t result)
{
	return (-result >= RESTART_SYS && -result <= RESTART_UNLESS_HANDLED) ||
	       -result == RESTART_BLOCK;
}

bool kt_thread_stop(pid_t tid, struct kt_stopped *thread)
{
	if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACESYSGOOD) != 0)
		return false;
	int status;
	ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
	/* A thread that execs takes another id. */
	if ((tid = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) < 0 || !WIFSTOPPED(status)) {
		errno = ESRCH;
		return false;
	}
	*thread = (struct kt_stopped){ tid, .call = -1 };
	struct user_regs_struct *raw = &thread->raw;
	bool is_ours = status >> 8 == (SIGTRAP | PTRACE_EVENT_STOP << 8);
	bool is_read = ptrace(PTRACE_GETREGS, tid, NULL, raw) == 0 && raw->cs == CODE_SEGMENT_64;
	/* Being stopped ends some calls, such as epoll_wait; so does a signal that would have been
	 * ignored. This has the kernel make the call again unless a handler runs. */
	if (is_read && (int64_t)raw->orig_rax >= 0 && (int64_t)raw->rax == -EINTR &&
	    raw->orig_rax != SYS_close && (is_ours || !(status >> 16))) {
		raw->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
		ptrace(PTRACE_SETREGS, tid, NULL, raw);
	}
	if (!is_read || !is_ours) {
		ptrace(PTRACE_DETACH, tid, NULL, (long)(status >> 16 ? 0 : WSTOPSIG(status)));
		errno = EAGAIN;
		return false;
	}
	const uint64_t numbered[] = { raw->rax, raw->rdx, raw->rcx, raw->rbx, raw->rsi, raw->rdi,
				      raw->rbp, raw->rsp, raw->r8,  raw->r9,  raw->r10, raw->r11,
				      raw->r12, raw->r13, raw->r14, raw->r15, raw->rip };
	const uint64_t arguments[] = { raw->rdi, raw->rsi, raw->rdx, raw->r10, raw->r8, raw->r9 };
	memcpy(thread->registers, numbered, sizeof numbered);
	memcpy(thread->arguments, arguments, sizeof arguments);
	thread->call = (long)raw->orig_rax;
	thread->was_waiting = thread->call >= 0 && is_restart((int64_t)raw->rax) &&
			      -(int64_t)raw->rax != RESTART_ALWAYS;
	return true;
}

/* Copies the parts that lie beyond `done` bytes to below *top. Returns how many there are. */
static size_t copy_rest_of_parts(const struct kt_image *image, uint64_t address, size_t count,
				 size_t done, uint64_t *top)
{
	struct iovec parts[MOST_PARTS], *next = parts;
	if (count > MOST_PARTS || !kt_image_read(image, address, parts, count * sizeof *parts))
		return 0;
	for (; count && done >= next->iov_len; count--)
		done -= next++->iov_len;
	if (!count)
		return 0;
	*next = (struct iovec){ (char *)next->iov_base + done, next->iov_len - done };
	*top -= count * sizeof *parts;
	return kt_image_write(image, *top, next, count * sizeof *parts) ? count : 0;
}

/* MSG_WAITALL means nothing to datagrams. */
static bool is_stream(pid_t pid, int number)
{
	KT_AUTOCLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
	KT_AUTOCLOSE int socket = (int)syscall(SYS_pidfd_getfd, process, number, 0);
	int type = 0;
	getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type });
	return type == SOCK_STREAM;
}

/* A thread that was running may just have begun a long write, which stopping it has cut short. */
static void plan_rest(const struct kt_image *image, const struct kt_stopped *thread,
		      struct frame *frame, uint64_t *top)
{
	const uint64_t *given = thread->arguments;
	uint64_t done = thread->raw.rax, *rest = frame->rest_arguments;
	uint64_t flags = thread->call == SYS_recvfrom ? given[3] : given[2];
	bool receives = thread->call == SYS_recvfrom || thread->call == SYS_recvmsg;
	if ((int64_t)done <= 0 || (receives && (flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL))
		return;
	if (receives && !is_stream(image->pid, (int)given[0]))
		return;
	memcpy(rest, given, sizeof frame->rest_arguments);
	struct msghdr message;
	size_t count = 0;
	switch (thread->call) {
	case SYS_write:
	case SYS_sendto:
	case SYS_recvfrom:
		rest[1] += done;
		count = rest[2] -= KT_MIN(done, rest[2]);
		break;
	case SYS_writev:
		count = rest[2] = copy_rest_of_parts(image, given[1], given[2], done, top);
		rest[1] = *top;
		break;
	case SYS_sendmsg:
	case SYS_recvmsg:
		if (kt_image_read(image, given[1], &message, sizeof message))
			count = copy_rest_of_parts(image, (uintptr_t)message.msg_iov,
						   message.msg_iovlen, done, top);
		message = (struct msghdr){ .msg_iov = (struct iovec *)*top, .msg_iovlen = count };
		rest[1] = *top -= sizeof message;
		if (count && !kt_image_write(image, *top, &message, sizeof message))
			count = 0;
		break;
	default:
		break;
	}
	frame->rest_call = count ? thread->call : -1;
}

/* Whether the stack reaches down that far. The main thread's grows when it is read there. */
static bool has_room(const struct kt_image *image, uint64_t from, uint64_t to)
{
	char byte;
	kt_image_read(image, from, &byte, 1);
	for (; from < to; from += KT_REMOTE_PAGE_BYTES) {
		struct iovec here = { &byte, 1 }, there = { (void *)from, 1 };
		if (process_vm_readv(image->pid, &here, 1, &there, 1, 0) != 1)
			return false; /* a guard page, which /proc/PID/mem would pass over */
	}
	return true;
}

static bool divert(const struct kt_image *image, const struct kt_stopped *thread, uint64_t token)
{
	static const uint8_t vectors[VECTOR_BYTES];
	struct user_regs_struct raw = thread->raw;
	uint64_t address = raw.rsp - RED_ZONE_BYTES - sizeof(struct frame), top = address;
	/* The C library's own two signals stay open: their sender holds a lock until all answer. */
	struct frame frame = { token,	   0,	    ~(UINT64_C(3) << 31),
			       0,	   -1,	    { 0 },
			       raw.rax,	   raw.rbx, raw.rcx,
			       raw.rdx,	   raw.rsi, raw.rdi,
			       raw.rbp,	   raw.r8,  raw.r9,
			       raw.r10,	   raw.r11, raw.r12,
			       raw.r13,	   raw.r14, raw.r15,
			       raw.eflags, raw.rip };
	bool transfers = thread->call >= 0 && (int64_t)raw.rax > 0;
	size_t needed = token ? VECTOR_BYTES + CALLEE_BYTES : MOST_PARTS * sizeof(struct iovec);
	if ((!token && !transfers) || !has_room(image, address - needed - 128, address))
		return false;
	if (transfers)
		plan_rest(image, thread, &frame, &top);
	if (token && (address - top > 1024 ||
		      ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof frame.earlier_signals,
			     &frame.earlier_signals) != 0))
		frame.token = 0;
	if (!frame.token && frame.rest_call < 0)
		return false;
	if (thread->call >= 0 && is_restart((int64_t)raw.rax)) {
		frame.rax = -(int64_t)raw.rax == RESTART_BLOCK ? SYS_restart_syscall : raw.orig_rax;
		frame.rip -= SYSCALL_BYTES;
	}
	raw.rsp = (top - (frame.token ? sizeof vectors : 0)) & ~UINT64_C(63);
	raw.rbx = address;
	raw.rip = image->stub;
	raw.orig_rax = (uint64_t)-1;
	raw.rax = 0;
	raw.eflags &= ~(uint64_t)DIRECTION_FLAG;
	if (!kt_image_write(image, address, &frame, sizeof frame) ||
	    (frame.token && !kt_image_write(image, raw.rsp, vectors, sizeof vectors)) ||
	    ptrace(PTRACE_SETREGS, thread->tid, NULL, &raw) != 0 || !frame.token)
		return false;
	/* The stub does this too, but a signal that has come meanwhile would be handled first. */
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof frame.blocked_signals,
	       &frame.blocked_signals);
	return true;
}

/*
 * The stub makes the interrupted call again, so a signal that came meanwhile would not end it. This
 * instead puts the thread back as it was found, once the stub has done its work, and the kernel
 * decides as usual. Returns a signal that the thread must be given on detaching, or 0.
 */
static int put_back(const struct kt_image *image, struct kt_stopped *thread)
{
	uint64_t end = kt_stub_address(image, stub_has_started_loader);
	struct user_regs_struct raw = { 0 };
	for (int status;;) {
		bool is_ending = raw.rip == end;
		if (is_ending)
			ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
		if (ptrace(is_ending ? PTRACE_CONT : PTRACE_SYSCALL, thread->tid, NULL, NULL) !=
			    0 ||
		    TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL)) < 0 || !WIFSTOPPED(status) ||
		    ptrace(PTRACE_GETREGS, thread->tid, NULL, &raw) != 0)
			return 0;
		if (WSTOPSIG(status) == (SIGTRAP | 0x80) && !is_ending)
			continue;
		if (is_ending && raw.rip == end && status >> 16 == PTRACE_EVENT_STOP)
			ptrace(PTRACE_SETREGS, thread->tid, NULL, &thread->raw);
		return status >> 16 || WSTOPSIG(status) & 0x80 ? 0 : WSTOPSIG(status);
	}
}

bool kt_thread_resume(const struct kt_image *image, struct kt_stopped *thread, uint64_t token)
{
	/* The read fails once the process has exec'd, and the stub is gone. */
	bool starts = image->stub && kt_image_read(image, image->stub, &(char){ 0 }, 1) &&
		      divert(image, thread, token);
	long signal = starts && thread->was_waiting ? put_back(image, thread) : 0;
	ptrace(PTRACE_DETACH, thread->tid, NULL, signal);
	return starts;
}

#else

const uint8_t kt_stub_code[1], kt_stub_code_end[1];
const uint8_t kt_stub_before_fork[1], kt_stub_in_parent[1], kt_stub_in_child[1];

bool kt_thread_stop(pid_t tid, struct kt_stopped *thread)
{
	(void)tid, (void)thread;
	errno = ENOSYS;
	return false;
}

bool kt_thread_resume(const struct kt_image *image, struct kt_stopped *thread, uint64_t token)
{
	(void)image, (void)thread, (void)token;
	return false;
}

#endif
