/* Stands where the CUDA driver would, so that touching CUDA fails a test on any machine. */
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void trip(void) {
  (void)fputs("the CUDA driver was loaded\n", stderr);
  _exit(1);
}
