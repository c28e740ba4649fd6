/* A page's requests, one on each line, about the capture that KERNTAP_FUZZ_CAPTURE names. */
#include "fuzz.h"
#include "requests.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct kt_capture *capture;
	MUST(kt_capture_open(getenv("KERNTAP_FUZZ_CAPTURE") ?: "KERNTAP_FUZZ_CAPTURE", &capture,
			     &fuzz_error));
	KT_AUTOFREE char *requests = fuzz_text(data, size);
	fuzz_ask(capture, requests, true);
	return 0;
}
