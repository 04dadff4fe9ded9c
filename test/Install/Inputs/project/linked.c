#include <my_kernels.h>
#include <ssm/kernels.h>
#include <stdio.h>

int main(void) {
  static float in[24], out[24];
  int64_t shape[] = {2, 3, 4};
  DLTensor x = {in, {kDLCUDA, 0}, 3, {kDLFloat, 32, 1}, shape, NULL, 0}, y = x;
  y.data = out;
  static char workspace[1 << 20];
  ssm_launch launch = {NULL, workspace, sizeof workspace, NULL};
  printf("own: %d\n", ssm_run_running_sum(&x, &y, &launch));
  printf("prebuilt: %d\n",
         ssm_run_linear_scan(&x, &x, NULL, &y, false, &launch));
  return 0;
}
