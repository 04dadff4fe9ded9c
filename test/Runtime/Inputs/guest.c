/* A host program that compiles the kernel in argv[2], whose arguments are
 * y[t, n] and total[t], in the way that argv[1] names. */

#define _GNU_SOURCE
#include <ssm/compiler.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static char text[1 << 16];

static void check(ssm_status status) {
  if (status != SSM_OK) {
    printf("error: %s\nthe host goes on\n", ssm_last_error());
    exit(0);
  }
}

static ssm_source *parse(void) {
  ssm_source *source;
  check(ssm_source_parse(text, strlen(text), "k.mlir", 0, &source));
  return source;
}

static void *compile(void *unused) {
  ssm_source *source = parse();
  void *bundle;
  size_t size;
  check(ssm_source_compile(source, "n=2", "sm_80", NULL, NULL, &bundle, &size));
  ssm_free(bundle);
  ssm_source_destroy(source);
  return unused;
}

static void call(const ssm_kernel *kernel) {
  float values[] = {1, 2}, sum = 0;
  int64_t shape[] = {1, 2};
  DLTensor y = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape};
  DLTensor total = {&sum, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape};
  check(ssm_kernel_call(kernel, (const void *[]){&y, &total}, 2, NULL));
  if (sum != 3)
    abort();
}

static ssm_kernel *emulate(void) {
  ssm_source *source = parse();
  ssm_kernel *kernel;
  check(ssm_source_emulate(source, "n=2", "sm_80", NULL, &kernel));
  ssm_source_destroy(source);
  return kernel;
}

static void doEverything(void) {
  compile(NULL);
  ssm_source *source = parse();
  ssm_kernel *kernels[] = {emulate(), NULL};
  check(ssm_source_interpret(source, "n=2", &kernels[1]));
  for (int i = 0; i < 2; ++i) {
    call(kernels[i]);
    ssm_kernel_destroy(kernels[i]);
  }
  ssm_source_destroy(source);
}

static void printState(void) {
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, NULL, &mask);
  for (int number = 1; number < 32; ++number) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    printf("%p/%d ", (void *)action.sa_handler, sigismember(&mask, number));
  }
  stack_t stack;
  sigaltstack(NULL, &stack);
  int files = 0;
  for (int file = 0; file < 256; ++file)
    files += fcntl(file, F_GETFD) != -1;
  printf("stack %p, %d files\n", stack.ss_sp, files);
}

static void *reapAll(void *unused) {
  for (;; usleep(100))
    wait(NULL);
  return unused;
}

static _Atomic(ssm_kernel *) shared;

static void *keepWorking(void *unused) {
  for (;;) {
    doEverything();
    if (!shared)
      shared = emulate();
    for (int i = 0; i < 300; ++i)
      call(shared);
  }
  return unused;
}

static void workInChild(void) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    if (shared)
      call(shared);
    doEverything();
    _exit(42);
  }
  int status;
  if (waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 42)
    abort();
}

int main(int argc, char **argv) {
  fread(text, 1, sizeof text - 1, fopen(argv[2], "r"));
  pthread_t thread;
  if (!strcmp(argv[1], "state")) {
    printState();
    doEverything();
    printState();
  } else if (!strcmp(argv[1], "forks")) {
    pthread_create(&thread, NULL, keepWorking, NULL);
    for (int i = 0; i < 8; ++i) {
      usleep(2000 + 9000 * i);
      workInChild();
    }
  } else if (!strcmp(argv[1], "fork-beside-ptxas")) {
    pthread_create(&thread, NULL, compile, NULL);
    while (access("started", F_OK))
      usleep(1000);
    alarm(60);
    if (fork() == 0)
      _exit(creat("forked", 0600) < 0);
    pthread_join(thread, NULL);
  } else {
    if (!strcmp(argv[1], "ignores"))
      signal(SIGCHLD, SIG_IGN);
    if (!strcmp(argv[1], "reaps"))
      pthread_create(&thread, NULL, reapAll, NULL);
    if (!strcmp(argv[1], "no-room")) {
      signal(SIGXFSZ, SIG_IGN);
      setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
    }
    if (!strcmp(argv[1], "no-threads"))
      setrlimit(RLIMIT_AS, &(struct rlimit){500 << 20, 500 << 20});
    compile(NULL);
  }
  puts("done");
  fflush(stdout);
  _exit(0);
}
