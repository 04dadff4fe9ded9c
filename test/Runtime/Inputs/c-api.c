/* Calls the `scale` kernel through the C API, against the mock driver. */

#include "scale.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static float x_data[1024], y_data[1024];
static char workspace[512];

typedef struct {
  int64_t length, stride;
  DLTensor tensor;
} vector;

static DLTensor *view(vector *v, float *data, int64_t length) {
  *v = (vector){
      length,
      1,
      {data, {kDLCUDA, 0}, 1, {kDLFloat, 32, 1}, &v->length, &v->stride, 0}};
  return &v->tensor;
}

static void report(const char *what, ssm_status status) {
  printf("%s: %d %s\n", what, status,
         status == SSM_OK ? "ok" : ssm_last_error());
}

static vector xs, ys;
static DLTensor *x, *y;
static ssm_launch launch;

static void reset(int64_t length) {
  x = view(&xs, x_data, length);
  y = view(&ys, y_data, 2 * length);
  launch =
      (ssm_launch){(void *)0x77, workspace + 1, sizeof workspace - 1, NULL};
}

/* Changes one thing about a valid call, then makes it. */
#define TRY(what, length, change)                                              \
  (reset(length), (void)(change),                                              \
   report(what, ssm_run_scale(x, y, 2.0, &launch)))

static void query(const ssm_kernel *kernel) {
  for (size_t i = 0; i < ssm_kernel_parameter_count(kernel); ++i) {
    const ssm_parameter *p = ssm_kernel_parameter(kernel, i);
    printf("%s.%s: role %d, optional %d, axis %s, default %g\n",
           ssm_kernel_name(kernel), p->name, p->role, p->optional,
           p->rank ? p->axes[0] : "-", p->default_float);
  }
  for (size_t i = 0; ssm_kernel_schedule(kernel, i); ++i)
    printf("schedule %s\n", ssm_kernel_schedule(kernel, i));

  reset(160);
  const void *arguments[] = {x, SSM_WANTED, NULL};
  ssm_output outputs[3];
  report("outputs", ssm_kernel_outputs(kernel, arguments, 3, outputs));
  printf("ranks %d %d, length %ld\n", outputs[0].rank, outputs[1].rank,
         outputs[1].shape[0]);
  size_t size = 0;
  const char *schedule = "";
  report("plan", ssm_kernel_plan(kernel, arguments, 3, NULL, &size, &schedule));
  printf("%s needs %zu bytes\n", schedule, size);
  report("unallocated", ssm_kernel_call(kernel, arguments, 3, NULL));
  report("count", ssm_kernel_call(kernel, arguments, 2, NULL));
  report("null", ssm_kernel_call(NULL, arguments, 3, NULL));
}

static void call(void) {
  TRY("preferred", 160, xs.stride = 3);
  TRY("short", 32, 0);
  TRY("ragged", 161, 0);
  TRY("pinned", 32, launch.schedule = "wide");
  TRY("empty", 0, x->data = NULL);
  TRY("reversed", 160, (xs.stride = -1, x->byte_offset = 159 * sizeof(float)));
}

static void refuse(void) {
  TRY("missing", 160, x = NULL);
  TRY("rank", 160, x->ndim = 0);
  TRY("type", 160, x->dtype.bits = 64);
  TRY("variant", 160, x->dtype.bits = 16);
  TRY("unwanted", 160, y = NULL);
  TRY("shape", 160, ys.length = 5);
  TRY("negative", 160, xs.length = -1);
  TRY("extent", 160, xs.length = INT64_C(1) << 31);
  TRY("span", 160, xs.stride = INT64_MAX);
  TRY("overlap", 160, ys.stride = 0);
  TRY("data", 160, x->data = NULL);
  TRY("alignment", 160, x->byte_offset = 2);
  TRY("devices", 160, y->device.device_type = kDLCPU);
  TRY("cpu", 160, x->device.device_type = y->device.device_type = kDLCPU);
  TRY("context", 160, x->device.device_id = y->device.device_id = 1);
  TRY("card", 160, x->device.device_id = y->device.device_id = 9);
  TRY("require", 7, 0);
  TRY("workspace", 160, launch.workspace_size = 100);
  TRY("unfit", 161, launch.schedule = "wide");
  TRY("unknown", 160, launch.schedule = "deep");
}

static void *call_repeatedly(void *failures) {
  vector own_x, own_y;
  for (int i = 0; i < 10000; ++i)
    *(int *)failures +=
        ssm_run_scale(view(&own_x, x_data, 5), view(&own_y, y_data, 10), 1,
                      NULL) != SSM_OK;
  return NULL;
}

static void call_from_threads(void) {
  pthread_t threads[8];
  int failures[8] = {0}, total = 0;
  for (int i = 0; i < 8; ++i)
    pthread_create(&threads[i], NULL, call_repeatedly, &failures[i]);
  for (int i = 0; i < 8; ++i) {
    pthread_join(threads[i], NULL);
    total += failures[i];
  }
  printf("threads: %d failures\n", total);
}

static void preload(void) {
  const ssm_kernel *kernel = NULL;
  ssm_kernel_embedded(&ssm_embedded_scale, &kernel);
  report("preload", ssm_kernel_preload(kernel, 0));
  report("again", ssm_kernel_preload(kernel, 0));
  report("card", ssm_kernel_preload(kernel, 9));
  call();
  vector x;
  size_t size = 0;
  report("bound", ssm_bound_scale(view(&x, x_data, 161), SSM_WANTED, 1, &size));
  printf("%zu bytes\n", size);
}

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "threads") == 0) {
    call_from_threads();
    return 0;
  }
  if (argc > 1 && strcmp(argv[1], "preload") == 0) {
    preload();
    return 0;
  }
  const ssm_kernel *kernel = NULL;
  report("load", ssm_kernel_embedded(&ssm_embedded_scale, &kernel));
  query(kernel);
  call();
  refuse();
  return 0;
}
