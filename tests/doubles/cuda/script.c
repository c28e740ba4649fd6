/* Carries out its arguments, in pairs of a command and a number, on the double. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "double.h"

int main(int argc, char **argv)
{
	double_start();
	for (int i = 1; i + 1 < argc; i += 2) {
		const char *command = argv[i];
		int64_t number = strtoll(argv[i + 1], NULL, 10);
		if (strcmp(command, "launch-ms") == 0)
			double_launch(number * 1000000);
		else if (strcmp(command, "device") == 0)
			double_use_device((uint32_t)number);
		else if (strcmp(command, "name") == 0)
			double_name_kernels(argv[i + 1]);
		else if (strcmp(command, "buffer-for") == 0)
			double_take_buffer_for((int)number);
		else if (strcmp(command, "skip-calls") == 0)
			double_skip_calls((uint32_t)number);
		else if (strcmp(command, "wait-across") == 0)
			double_wait_across((uintptr_t)number);
		else if (strcmp(command, "copy-from") == 0)
			double_copy_from((int)number);
		else if (strcmp(command, "load-cubin") == 0)
			double_load_cubin(argv[i + 1]);
		else if (strcmp(command, "hold-driver") == 0)
			double_hold_driver();
		else if (strcmp(command, "await-held-flush") == 0)
			double_await_held_flush();
		else if (strcmp(command, "fault") == 0)
			double_fault((int)number);
		else if (strcmp(command, "synchronize") == 0)
			double_synchronize();
		else if (strcmp(command, "exit") == 0)
			exit((int)number);
		else if (strcmp(command, "steps") == 0)
			double_steps((int)number);
		else if (strcmp(command, "print-finalized") == 0)
			printf("%d\n", double_finalize_count());
		else if (strcmp(command, "stall-at") == 0)
			double_stall_at(argv[i + 1]);
		else if (strcmp(command, "make-context") == 0)
			double_make_context();
		else if (strcmp(command, "capture") == 0)
			double_capture((int)number);
		else if (strcmp(command, "await-pc-sampling") == 0)
			double_await_pc_sampling((int)number);
		else if (strcmp(command, "abort") == 0)
			abort();
		else if (strcmp(command, "incomplete") == 0)
			double_incomplete_record();
		else if (strcmp(command, "shut-down") == 0)
			double_shut_down();
		else if (strcmp(command, "sleep-ms") == 0)
			usleep((useconds_t)number * 1000);
		else
			return 2;
	}
	return 0;
}
