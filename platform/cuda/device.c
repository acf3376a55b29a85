#include "device.h"

#include "stream/stream.h"

enum { PEER_UNKNOWN, PEER_REACHABLE, PEER_APART };

/* Not the library's lock: starting CUDA takes long, and CPU work must go on meanwhile. */
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint first_use; /* 1 + the generation that first called the driver */
static atomic_int device_count;
static weir_device devices[WEIR_MAX_DEVICES];
static atomic_bool started[WEIR_MAX_DEVICES];
static atomic_char peers[WEIR_MAX_DEVICES][WEIR_MAX_DEVICES];
static weir_kernel_list *preloads;

void weir_device_preload(weir_kernel_list *list) {
  list->next = preloads;
  preloads = list;
}

bool weir_driver_usable(void) { return first_use == 0 || first_use == weir_generation + 1; }

weir_status weir_device_discover(int *count) {
  if (!weir_driver_usable())
    return WEIR_FAIL(WEIR_ERROR_STATE, "CUDA can't be used after a fork, since the parent process "
                                       "had started it; start the child with exec or spawn");
  if (device_count == 0) {
    first_use = weir_generation + 1;
    int found;
    WEIR_TRY(weir_driver.count(&found));
    device_count = (int)weir_min(found, WEIR_MAX_DEVICES);
  }
  *count = device_count;
  return WEIR_OK;
}

int weir_device_count(void) {
  int count;
  return weir_device_discover(&count) == WEIR_OK ? count : 0;
}

/* Can be tried again after a failure. */
static weir_status start(weir_place place) {
  weir_device *device = &devices[place.device];
  if (device->info.memory == 0) WEIR_TRY(weir_driver.start(place.device, &device->info));
  for (const weir_kernel_list *list = preloads; list; list = list->next)
    for (size_t i = 0; i < list->count; i++)
      WEIR_TRY(weir_driver.load(place.device, list->kernels[i]));
  if (!device->whole) WEIR_TRY(weir_stream_adopt(place, WEIR_WHOLE_DEVICE, &device->whole));
  WEIR_TRY(weir_stream_make(place, WEIR_PRIORITY_NORMAL, &device->service));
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

weir_status weir_device_any(int *device) {
  *device = weir_driver.current() % WEIR_MAX_DEVICES;
  for (int i = 0; i < device_count && !started[*device]; i++)
    if (started[i]) *device = i;
  return weir_place_start(weir_cuda(*device));
}

weir_status weir_device_connect(int device, int peer, bool *reachable) {
  atomic_char *state = &peers[device][peer];
  if (*state == PEER_UNKNOWN) {
    WEIR_TRY(weir_place_start(weir_cuda(device)));
    WEIR_TRY(weir_place_start(weir_cuda(peer)));
    pthread_mutex_lock(&starting);
    weir_status status = WEIR_OK;
    if (*state == PEER_UNKNOWN &&
        (status = weir_driver.connect(device, peer, reachable)) == WEIR_OK)
      *state = *reachable ? PEER_REACHABLE : PEER_APART;
    pthread_mutex_unlock(&starting);
    WEIR_TRY(status);
  }
  *reachable = *state == PEER_REACHABLE;
  return WEIR_OK;
}

weir_status weir_device_synchronize(weir_place place) {
  WEIR_TRY(weir_place_start(place));
  WEIR_TRY(weir_may_wait_for("the whole device"));
  if (weir_is_gpu(place)) {
    WEIR_TRY(weir_stream_check(devices[place.device].whole));
    WEIR_TRY(weir_driver.synchronize(place.device));
  }
  weir_status status = weir_timelines_finish(weir_is_gpu(place) ? place.device : WEIR_HOST);
  return weir_after_wait(status);
}
