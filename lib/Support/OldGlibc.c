/* What LLVM and libstdc++ take from a glibc newer than 2.28. These are hidden,
 * so the rest of the process keeps glibc's own. */

#include <malloc.h>
#include <stdint.h>
#include <sys/random.h>
#include <time.h>

/* It only lets libstdc++ skip atomic operations. */
char __libc_single_threaded = 0;

/* It only names temporary files, and LLVM tries again if a name is taken. */
uint32_t arc4random(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  uint32_t bits = (uint32_t)now.tv_nsec;
  getrandom(&bits, sizeof bits, GRND_NONBLOCK);
  return bits;
}

/* LLVM's timers read this one field. */
struct mallinfo2 mallinfo2(void) {
  return (struct mallinfo2){.uordblks = (unsigned)mallinfo().uordblks};
}
