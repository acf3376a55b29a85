/* Finds the GPUs, and starts each on first use. */
#include "device.h"

#include "stream/stream.h"

/* Starting CUDA takes long and CPU work must go on meanwhile, so it has a lock of its own. */
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint first_use;   /* 1 + the generation that first called the driver */
static atomic_int device_count; /* The last of these GPUs is usable. */
static atomic_int visible_count;
static atomic_bool is_usable[WEIR_MAX_DEVICES];
static weir_device devices[WEIR_MAX_DEVICES];
static atomic_bool started[WEIR_MAX_DEVICES];
static weir_kernel_list *preloads;

void weir_device_preload(weir_kernel_list *list) {
  list->next = preloads;
  preloads = list;
}

bool weir_driver_usable(void) { return first_use == 0 || first_use == weir_generation + 1; }

/* Gives the number of GPUs, or fails with the reason why there are none. */
static weir_status discover(int *count) {
  if (!weir_driver_usable())
    return WEIR_FAIL(WEIR_ERROR_STATE, "CUDA can't be used after a fork, since the parent process "
                                       "had started it; start the child with exec or spawn");
  if (device_count == 0) {
    first_use = weir_generation + 1;
    int found;
    WEIR_TRY(weir_driver.count(&found));
    visible_count = found = (int)weir_min(found, WEIR_MAX_DEVICES);
    for (int i = 0; i < found; i++) is_usable[i] = weir_driver.check(i) == WEIR_OK;
    /* CUDA lists the fastest GPUs first, so any that are too old for this build come last. */
    while (found > 1 && !is_usable[found - 1]) found--;
    WEIR_TRY(weir_driver.check(found - 1));
    device_count = found;
  }
  *count = device_count;
  return WEIR_OK;
}

weir_status weir_device_check(int device) {
  int count;
  weir_status status = discover(&count);
  if (status == WEIR_OK && device >= 0 && device < count && is_usable[device]) return WEIR_OK;
  if (status == WEIR_OK && device >= 0 && device < visible_count)
    status = weir_driver.check(device);
  if (status != WEIR_OK) return status;
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE,
                   "there is no device cuda:%d, since this process sees %d GPU%s", device, count,
                   count == 1 ? "" : "s");
}

int weir_device_count(void) {
  int count;
  return discover(&count) == WEIR_OK ? count : 0;
}

/* This can be tried again after a failure. */
static weir_status start(weir_place place) {
  weir_device *device = &devices[place.device];
  if (device->info.memory == 0) WEIR_TRY(weir_driver.start(place.device, &device->info));
  for (const weir_kernel_list *list = preloads; list; list = list->next)
    for (size_t i = 0; i < list->count; i++)
      WEIR_TRY(weir_driver.load(place.device, list->kernels[i]));
  WEIR_TRY(weir_stream_make(WEIR_STREAM_FENCE, place, WEIR_PRIORITY_NORMAL, WEIR_WHOLE_DEVICE,
                            &device->fence));
  started[place.device] = true;
  return WEIR_OK;
}

weir_status weir_place_start(weir_place place) {
  WEIR_TRY(weir_place_check(place));
  if (!weir_is_gpu(place) || started[place.device]) return WEIR_OK;
  pthread_mutex_lock(&starting);
  weir_status status = started[place.device] ? WEIR_OK : start(place);
  pthread_mutex_unlock(&starting);
  return status;
}

weir_device *weir_device_get(int device) { return &devices[device]; }

static int first_usable(void) {
  int device = 0;
  while (device + 1 < device_count && !is_usable[device]) device++;
  return device;
}

weir_status weir_device_any(int *device) {
  *device = device_count == 1 ? 0 : weir_driver.current();
  if (*device >= device_count || !is_usable[*device]) *device = first_usable();
  for (int i = 0; i < device_count && !started[*device]; i++)
    if (started[i]) *device = i;
  return weir_place_start(weir_cuda(*device));
}

uint64_t weir_devices_in_use(void) {
  uint64_t set = 0;
  for (int device = 0; device < device_count; device++)
    if (started[device] || (is_usable[device] && weir_driver.is_active(device)))
      set |= (uint64_t)1 << device;
  return set;
}

weir_status weir_place_of(const void *data, size_t bytes, weir_place *out) {
  WEIR_NOT_NULL(out);
  int count, device;
  if (bytes == 0 || discover(&count) != WEIR_OK) {
    *out = weir_cpu();
    return WEIR_OK;
  }
  WEIR_TRY(weir_device_any(&device));
  return weir_driver.locate(device, data, bytes, out);
}
