/* Calls the stored `ssd` against the mock driver, which reads no tensor. */

#include "ssd.h"

#include <stdio.h>
#include <stdlib.h>

enum { length = 4096, heads = 8, width = 64 };

static DLTensor tensor(DLDataType type, int rank, int64_t *shape) {
  static uintptr_t address;
  address += 1 << 24;
  return (DLTensor){(void *)address, {kDLCUDA, 0}, rank, type, shape, NULL, 0};
}

int main(void) {
  DLDataType f32 = {kDLFloat, 32, 1}, bf16 = {kDLBfloat, 16, 1};
  int64_t values[] = {1, length, heads, width}, keys[] = {1, length, 1, width};
  DLTensor x = tensor(bf16, 4, values), y = tensor(bf16, 4, values);
  DLTensor dt = tensor(f32, 3, values), A = tensor(f32, 1, values + 2);
  DLTensor B = tensor(bf16, 4, keys), C = tensor(bf16, 4, keys);

  ssm_launch launch = {0};
  if (ssm_workspace_ssd(&x, &dt, &A, &B, &C, NULL, NULL, NULL, NULL, NULL, NULL,
                        &y, NULL, false, 0, 1, NULL, &launch.workspace_size))
    return puts(ssm_last_error()), 1;
  printf("workspace: %zu\n", launch.workspace_size);
  launch.workspace = malloc(launch.workspace_size);
  if (ssm_run_ssd(&x, &dt, &A, &B, &C, NULL, NULL, NULL, NULL, NULL, NULL, &y,
                  NULL, false, 0, 1, &launch))
    return puts(ssm_last_error()), 1;
  free(launch.workspace);
}
