/* Loads and unloads the shared library, as a host of plug-ins would. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/wait.h>
#include <weir/weir.h>

#include "expect.h"

#define CALL(name, ...) ((__typeof__(name) *)find(#name))(__VA_ARGS__)

static void *library;

static void *find(const char *name) {
  void *symbol = dlsym(library, name);
  EXPECT(symbol);
  return symbol;
}

static int is_blas(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size;
  (void)unused;
  const char *name = strrchr(object->dlpi_name, '/');
  return name && strstr(name, "blas");
}

/* Unloads with work queued and a context current, which the thread's end then releases. */
static void *use_and_unload(void *unused) {
  const int64_t count = 1 << 22;
  weir_context *ctx = NULL;
  weir_tensor *tensor = NULL, *last = NULL;
  float value = 3;
  EXPECT(!CALL(weir_context_create, weir_cpu(), &ctx));
  EXPECT(!CALL(weir_context_set_current, weir_cpu(), ctx));
  EXPECT(!CALL(weir_tensor_empty, WEIR_FLOAT32, 1, &count, weir_cpu(), &tensor));
  EXPECT(!CALL(weir_fill, tensor, &value, WEIR_FLOAT32, NULL));
  EXPECT(!CALL(weir_mul, tensor, tensor, tensor, NULL));
  EXPECT(!CALL(weir_tensor_slice, tensor, 0, -1, count, 1, &last));
  EXPECT(!CALL(weir_tensor_item, last, &value, WEIR_FLOAT32, NULL) && value == 9);
  for (int i = 0; i < 8; i++) EXPECT(!CALL(weir_relu, tensor, tensor, NULL));
  CALL(weir_tensor_release, last);
  CALL(weir_tensor_release, tensor);
  CALL(weir_context_release, ctx);
  EXPECT(dlclose(library) == 0);
  return unused;
}

static void load(const char *path) {
  library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) give_up(__FILE__, __LINE__, "dlopen", dlerror());
}

int main(int argc, char **argv) {
  EXPECT(argc == 2 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
  long threads = process_status("Threads:");
  load(argv[1]);
  EXPECT(process_status("Threads:") == threads && !dl_iterate_phdr(is_blas, NULL));
  EXPECT(dlclose(library) == 0);

  for (int round = 0; round < 3; round++) {
    load(argv[1]);
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, use_and_unload, NULL) == 0);
    EXPECT(pthread_join(thread, NULL) == 0);
  }

  /* The library's fork handlers must be either gone or still there to run. */
  int status = -1;
  pid_t child = fork();
  if (child == 0) _exit(0);
  EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);

  load(argv[1]);
  EXPECT(!CALL(weir_device_synchronize, weir_cpu()));
  return 0;
}
