#include "collect/attach/loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/install.h"
#include "base/scope.h"
#include "collect/attach/arch/thread.h"
#include "collect/attach/safe_point.h"
#include "collect/proc.h"
#include "wire/attach.h"

#define RESTART "start it under 'kerntap record' to have everything"

enum { PAGE_BYTES = 4096, PATIENCE_MS = 10000, FORK_PATIENCE_MS = 2000 };

static uint64_t find_function(const struct kt_loader *loader, const char *name)
{
	uint64_t address = 0;
	for (size_t i = 0; i < KT_COUNT(loader->libraries) && !address; i++)
		address = kt_image_symbol(&loader->libraries[i], name);
	return address;
}

/* The last bytes of the page in which a segment with these flags ends, if they are unused; or 0. */
static uint64_t find_padding(const struct kt_spot *library, GElf_Word flags, size_t bytes)
{
	for (size_t i = 0; library->object && i < library->object->segments.count; i++) {
		const GElf_Phdr *segment = &library->object->segments.items[i];
		uint64_t end = segment->p_vaddr + segment->p_memsz, room = -end % PAGE_BYTES;
		bool is_last = i + 1 == library->object->segments.count;
		/* Of writable segments, all but the last may have been made read-only. */
		if (segment->p_flags == flags && room >= bytes &&
		    (is_last || (flags & PF_X && segment[1].p_vaddr >= end + room)))
			return library->bias + end + room - bytes;
	}
	return 0;
}

static enum kt_status place_stub(struct kt_loader *loader, struct kt_error *err)
{
	/* These are never unloaded. The dynamic loader allocates from its own last page. */
	struct kt_image *image = loader->image;
	struct kt_spot homes[3] = { loader->libraries[0] };
	KT_TRY(kt_image_program(image, &homes[1], err));
	KT_TRY(kt_image_library(image, "ld-@(linux|2.)*", &homes[2], err));
	size_t code_bytes = (uintptr_t)kt_stub_code_end - (uintptr_t)kt_stub_code;
	uint64_t stub = 0;
	for (size_t i = 0; i < KT_COUNT(homes); i++) {
		stub = stub
			       ?: find_padding(&homes[i], PF_R | PF_X,
					       code_bytes + sizeof(struct kt_stub_data));
		if (i < 2 && !loader->gate)
			loader->gate = find_padding(&homes[i], PF_R | PF_W, sizeof(struct kt_gate));
	}
	if (!stub || !loader->gate)
		return kt_fail_hint(err, KT_UNAVAILABLE, RESTART,
				    "its C library has no room for the code that loads the agent");
	struct kt_stub_data data = { find_function(loader, "pthread_create"),
				     find_function(loader, "__errno_location"), loader->gate };
	if (!kt_image_write(image, stub, kt_stub_code, code_bytes) ||
	    !kt_image_write(image, stub + code_bytes, &data, sizeof data))
		return kt_fail_errno(err, "its memory cannot be written");
	image->stub = stub;
	return KT_OK;
}

enum kt_status kt_loader_open(struct kt_loader *loader, struct kt_image *image,
			      struct kt_error *err)
{
	static const char *const names[] = { "libc@(.so.6|-2.)*", "libpthread@(.so|-2.)*",
					     "libdl@(.so|-2.)*" };
	*loader = (struct kt_loader){ image, .socket = -1 };
	if (!KT_CAN_STOP_THREADS)
		return kt_fail_hint(
			err, KT_UNAVAILABLE, RESTART,
			"the agent can be loaded into a running process only on x86-64");
	for (size_t i = 0; i < KT_COUNT(names); i++)
		KT_TRY(kt_image_library(image, names[i], &loader->libraries[i], err));
	if (!loader->libraries[0].object)
		return kt_fail_hint(
			err, KT_UNAVAILABLE, "if the library was upgraded, run kerntap as root",
			"it is linked statically or not to a 64-bit glibc, or that file has been replaced");
	if (!find_function(loader, "pthread_create") || !find_function(loader, "dlopen"))
		return kt_fail_hint(err, KT_UNAVAILABLE, RESTART,
				    "it has not loaded libpthread and libdl");
	return place_stub(loader, err);
}

void kt_loader_close(struct kt_loader *loader)
{
	if (loader->image)
		kt_close_slot(&loader->socket);
	loader->socket = -1;
}

static bool is_readable(int fd, int link, int timeout_ms)
{
	struct pollfd watched[] = { { fd, POLLIN, 0 }, { link, POLLRDHUP, 0 } };
	return poll(watched, KT_COUNT(watched), timeout_ms) > 0 && watched[0].revents;
}

static enum kt_status receive(const struct kt_loader *loader, int link, int timeout_ms,
			      uint64_t *result, struct kt_error *err)
{
	if (!is_readable(loader->socket, link, timeout_ms))
		return kt_fail_hint(err, KT_UNAVAILABLE, "it may be stuck while loading a library",
				    "the thread that loads the agent did not answer");
	if (recv(loader->socket, result, sizeof *result, 0) != sizeof *result)
		return kt_image_fail_gone(err);
	return KT_OK;
}

static enum kt_status start_thread(struct kt_loader *loader, int link, struct kt_error *err)
{
	pid_t pid = loader->image->pid;
	if (getrandom(&loader->token, sizeof loader->token, 0) != sizeof loader->token)
		return kt_fail_errno(err, "no socket can be named");
	loader->token |= 1;
	struct sockaddr_un address = { AF_UNIX, "\0" KT_LOADER_NAME };
	char *end = mempcpy(address.sun_path + sizeof KT_LOADER_NAME, &loader->token, 4);
	KT_AUTOCLOSE int listener = kt_proc_socket(pid, SOCK_SEQPACKET);
	if (listener < 0 ||
	    bind(listener, (struct sockaddr *)&address, (socklen_t)(end - (char *)&address)) != 0 ||
	    listen(listener, 1) != 0)
		return kt_fail_errno(err, "no socket can be opened where it can reach one");
	KT_TRY(kt_safe_point_start_loader(loader->image, loader->token, link, err));
	struct ucred peer = { 0 };
	for (int waited_ms = 0; waited_ms < PATIENCE_MS && !is_readable(listener, -1, 50);
	     waited_ms += 50)
		if (!kt_image_read(loader->image, loader->gate, &(char){ 0 }, 1))
			return kt_image_fail_gone(err);
	if (is_readable(listener, -1, 0) &&
	    (loader->socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		getsockopt(loader->socket, SOL_SOCKET, SO_PEERCRED, &peer,
			   &(socklen_t){ sizeof peer });
	if (peer.pid != pid)
		return kt_fail_hint(err, KT_UNAVAILABLE,
				    "check its limits on threads and open files",
				    "it could not start a thread that opens a socket");
	return receive(loader, -1, PATIENCE_MS, &loader->buffer, err);
}

/* An argument that stands for the call's text. */
static uint64_t text_of(const struct kt_loader *loader)
{
	return loader->buffer + offsetof(struct kt_loader_call, text);
}

static void send_call(const struct kt_loader *loader, uint64_t function, const char *text,
		      const uint64_t arguments[4])
{
	struct kt_loader_call call = { loader->token, function };
	memcpy(call.arguments, arguments, sizeof call.arguments);
	snprintf(call.text, sizeof call.text, "%s", text ?: "");
	send(loader->socket, &call, sizeof call, MSG_NOSIGNAL);
}

static enum kt_status make_call(const struct kt_loader *loader, uint64_t *result, const char *name,
				const char *text, const uint64_t arguments[4], struct kt_error *err)
{
	uint64_t function = find_function(loader, name);
	if (!function)
		return kt_fail_hint(err, KT_UNAVAILABLE, RESTART, "its C library lacks %s", name);
	send_call(loader, function, text, arguments);
	return receive(loader, -1, PATIENCE_MS, result, err);
}

#define CALL(result, name, text, ...) \
	KT_TRY(make_call(loader, result, name, text, (const uint64_t[4]){ __VA_ARGS__ }, err))

static void read_text(const struct kt_loader *loader, uint64_t address, char *text, size_t room)
{
	ssize_t got = pread(loader->image->memory, text, room - 1, (off_t)address);
	text[KT_MAX(got, 0)] = '\0';
}

static enum kt_status hold_forks(struct kt_loader *loader, struct kt_error *err)
{
	const struct kt_image *image = loader->image;
	struct kt_gate before = { 0 }, held = { kt_proc_inner_id(image->pid, image->pid), true };
	kt_image_read(image, loader->gate, &before, sizeof before);
	kt_image_write(image, loader->gate, &held, offsetof(struct kt_gate, forks));
	uint64_t result;
	if (!before.has_handlers)
		CALL(&result, "__register_atfork", NULL,
		     kt_stub_address(image, kt_stub_before_fork),
		     kt_stub_address(image, kt_stub_in_parent),
		     kt_stub_address(image, kt_stub_in_child));
	return KT_OK;
}

/*
 * A fork runs only the handlers that were registered when it began. So the agent registers its
 * own, and does nothing more until the forks that may have missed them are over.
 */
static enum kt_status hand_over_forks(struct kt_loader *loader, uint64_t watch_forks,
				      struct kt_error *err)
{
	struct kt_gate gate = { 0 };
	uint64_t result;
	kt_image_write(loader->image, loader->gate, &gate.pid, sizeof gate.pid);
	send_call(loader, watch_forks, NULL, (const uint64_t[4]){ 0 });
	KT_TRY(receive(loader, -1, PATIENCE_MS, &result, err));
	for (int waited_ms = 0; waited_ms < FORK_PATIENCE_MS; waited_ms++) {
		if (!kt_image_read(loader->image, loader->gate, &gate, sizeof gate) || !gate.forks)
			break;
		poll(NULL, 0, 1);
	}
	return KT_OK;
}

/* The number comes from the process, and kerntap may be root: no other file must be written. */
static int open_memfd(pid_t pid, int number)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, number);
	KT_AUTOCLOSE int found = open(path, O_PATH | O_CLOEXEC);
	struct stat info;
	if (found < 0 || fstat(found, &info) != 0)
		return -1;
	errno = EBADF;
	snprintf(path, sizeof path, "/proc/self/fd/%d", found);
	return S_ISREG(info.st_mode) && !info.st_nlink && !info.st_size
		       ? open(path, O_WRONLY | O_CLOEXEC)
		       : -1;
}

/* For a process that has other files than kerntap, or may not read kerntap's. */
static enum kt_status load_copy(struct kt_loader *loader, const struct kt_buffer *agent,
				uint64_t *library, struct kt_error *err)
{
	uint64_t number, result;
	CALL(&number, "syscall", KT_AGENT_FILE, SYS_memfd_create, text_of(loader), MFD_CLOEXEC);
	char path[64];
	KT_AUTOCLOSE int copy = open_memfd(loader->image->pid, (int)number);
	bool copied = copy >= 0 && kt_write_all(copy, agent->data, agent->size);
	int cause = errno;
	/* A library is known by this name for ever, so it is one that the program will not use. */
	snprintf(path, sizeof path, "/proc/thread-self/./fd/%d", (int)number);
	if (copied)
		CALL(library, "dlopen", path, text_of(loader), RTLD_NOW);
	if ((int)number >= 0)
		CALL(&result, "close", NULL, number);
	errno = cause;
	return copied ? KT_OK : kt_fail_errno(err, "the agent cannot be copied into it");
}

static bool sees_file(pid_t pid, const char *path)
{
	KT_AUTO(kt_buffer_free) struct kt_buffer inside = { 0 };
	kt_buffer_printf(&inside, "/proc/%d/root%s", pid, path);
	struct stat own, other;
	return !inside.failed && stat(path, &own) == 0 && stat((char *)inside.data, &other) == 0 &&
	       own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

static enum kt_status load_agent(struct kt_loader *loader, const char *path,
				 const struct kt_buffer *agent, uint64_t *library,
				 struct kt_error *err)
{
	CALL(library, "dlopen", KT_AGENT_FILE, text_of(loader), RTLD_NOW | RTLD_NOLOAD);
	if (!*library && sees_file(loader->image->pid, path))
		CALL(library, "dlopen", path, text_of(loader), RTLD_NOW);
	if (!*library)
		KT_TRY(load_copy(loader, agent, library, err));
	if (*library)
		return KT_OK;
	uint64_t message;
	char text[200];
	CALL(&message, "dlerror", NULL, 0);
	read_text(loader, message, text, sizeof text);
	return kt_fail_hint(err, KT_UNAVAILABLE, "use a kerntap that was built for its system",
			    "the agent cannot be loaded: %s", text);
}

enum kt_status kt_loader_start_agent(struct kt_loader *loader, const char *socket_name, int link,
				     struct kt_error *err)
{
	KT_AUTOFREE char *path = NULL;
	KT_AUTO(kt_buffer_free) struct kt_buffer agent = { 0 };
	KT_TRY(kt_launch_library(KT_AGENT_FILE, &path, err));
	KT_TRY(kt_file_read(path, &agent, err));
	KT_TRY(start_thread(loader, link, err));
	uint64_t thread, library, watch_forks, entry;
	CALL(&thread, "pthread_self", NULL, 0);
	CALL(&thread, "pthread_detach", NULL, thread);
	KT_TRY(hold_forks(loader, err));
	KT_TRY(load_agent(loader, path, &agent, &library, err));
	CALL(&entry, "dlsym", KT_ATTACH_SYMBOL, library, text_of(loader));
	CALL(&watch_forks, "dlsym", KT_WATCH_FORKS_SYMBOL, library, text_of(loader));
	if (!entry || !watch_forks)
		return kt_fail_hint(err, KT_UNAVAILABLE, RESTART,
				    "it holds the agent of an older kerntap");
	KT_TRY(hand_over_forks(loader, watch_forks, err));
	send_call(loader, entry, socket_name,
		  (const uint64_t[4]){ text_of(loader), kt_hash(agent.data, agent.size) });
	return KT_OK;
}

enum kt_status kt_loader_await_agent(struct kt_loader *loader, int link, struct kt_error *err)
{
	uint64_t failure;
	KT_TRY(receive(loader, link, -1, &failure, err));
	if (!failure)
		return KT_OK;
	char text[200];
	read_text(loader, failure, text, sizeof text);
	return kt_fail(err, KT_UNAVAILABLE, "%s", text);
}
