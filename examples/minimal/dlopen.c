/* dlopen [LIBRARY]: twice loads a library from the program's own folder, calls it and unloads it.
 */
#include <dlfcn.h>

#include "minimal.h"

/* This ends in a jump to dlopen, which finds the folders to search by its return address. */
CALLED static void *load(const char *name)
{
	return dlopen(name, RTLD_NOW);
}

int main(int argc, char **argv)
{
	for (int round = 0; round < 2; round++) {
		void *library = load(argc > 1 ? argv[1] : "libminimal-plugin.so");
		int (*add)(int) = library ? (int (*)(int))dlsym(library, "plugin_add") : NULL;
		if (!add) {
			puts(dlerror());
			return 1;
		}
		printf("%d\n", add(round));
		dlclose(library);
	}
	return 0;
}
