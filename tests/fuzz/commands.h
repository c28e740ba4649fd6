/* Runs kerntap's commands inside this process. */
#pragma once

/* `line` has words between spaces; @NAME is a file in the scratch folder. The command may refuse
 * its input. What it prints must be UTF-8 without escapes, and JSON if that was asked for. */
void fuzz_run(const char *line);
