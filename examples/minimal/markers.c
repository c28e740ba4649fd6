/* Nested markers, a mark, and a pause. The same source builds as C and as C++. */
#include <stdio.h>

#include <kerntap/kerntap.h>

__attribute__((noinline)) static void step(void)
{
	KERNTAP_SCOPE("step");
	kerntap_mark("halfway");
}

int main(void)
{
	errno = EDOM;
	kerntap_push("outer");
	step();
	kerntap_pause();
	step();
	kerntap_resume();
	step();
	kerntap_pop();
	puts(errno == EDOM ? "errno kept" : "errno changed");
	return 0;
}
