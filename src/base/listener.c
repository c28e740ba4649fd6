#include "base/listener.h"

#include <stdarg.h>
#include <stdio.h>

void kt_warn(const struct kt_listener *listener, const char *format, ...)
{
	if (!listener || !listener->warn)
		return;
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	listener->warn(listener->self, message);
}

void kt_progress(const struct kt_listener *listener, const char *what, uint64_t done,
		 uint64_t total)
{
	if (listener && listener->progress)
		listener->progress(listener->self, what, done, total);
}
