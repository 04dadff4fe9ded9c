/* Calls the stored `linear_scan` on 32 KB, against the mock driver. */

#include "blackwell.h"

#include <stdio.h>

int main(void) {
  int64_t shape[] = {1, 256, 32};
  DLTensor x = {(void *)(1 << 24), {kDLCUDA, 0}, 3, {kDLFloat, 32, 1}, shape};
  DLTensor h = x;
  h.data = (void *)(2 << 24);
  if (ssm_run_linear_scan(&x, &x, NULL, &h, false, NULL))
    return puts(ssm_last_error()), 1;
}
