/* Runs a target on each file that is named, without libFuzzer. */
#include "fuzz.h"

#include "base/file.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		KT_AUTO(kt_buffer_free) struct kt_buffer input = { 0 };
		fprintf(stderr, "%s\n", argv[i]);
		MUST(kt_file_read(argv[i], &input, &fuzz_error));
		LLVMFuzzerTestOneInput(input.data, input.size);
	}
	return 0;
}
