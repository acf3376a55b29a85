/* Runs a CPU stream's tasks in order, on a thread that starts with the first task. */
#include "queue.h"

#include <stdlib.h>

enum { MAX_BACKLOG = 1024 };

struct weir_queue {
  weir_timeline *timeline;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  weir_task *first, **end;
  bool has_worker, closed;
};

weir_status weir_queue_create(weir_timeline *timeline, weir_queue **out) {
  weir_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return WEIR_OUT_OF_MEMORY("a stream");
  queue->timeline = timeline;
  queue->end = &queue->first;
  pthread_mutex_init(&queue->lock, NULL);
  pthread_cond_init(&queue->changed, NULL);
  *out = queue;
  return WEIR_OK;
}

/* Returns NULL once the queue is closed and empty. */
static weir_task *next_task(weir_queue *queue) {
  pthread_mutex_lock(&queue->lock);
  while (!queue->first && !queue->closed) pthread_cond_wait(&queue->changed, &queue->lock);
  weir_task *task = queue->first;
  if (task && !(queue->first = task->next)) queue->end = &queue->first;
  pthread_mutex_unlock(&queue->lock);
  return task;
}

static void destroy(weir_queue *queue) {
  pthread_mutex_destroy(&queue->lock);
  pthread_cond_destroy(&queue->changed);
  free(queue);
}

static void *work(void *argument) {
  weir_queue *queue = argument;
  for (weir_task *task; (task = next_task(queue));) {
    task->run(task);
    weir_mark_complete((weir_mark){queue->timeline, queue->timeline->completed + 1});
  }
  destroy(queue);
  return NULL;
}

void weir_queue_close(weir_queue *queue) {
  if (queue->timeline->generation != weir_generation) {
    free(queue); /* Its worker stayed in the parent, and may have held the lock. */
    return;
  }
  pthread_mutex_lock(&queue->lock);
  bool has_worker = queue->has_worker;
  queue->closed = true;
  pthread_cond_signal(&queue->changed);
  pthread_mutex_unlock(&queue->lock);
  if (!has_worker) destroy(queue);
}

weir_status weir_queue_prepare(weir_queue *queue) {
  pthread_mutex_lock(&queue->lock);
  weir_status status = queue->has_worker ? WEIR_OK : weir_thread_start(work, queue);
  queue->has_worker = status == WEIR_OK;
  pthread_mutex_unlock(&queue->lock);
  WEIR_TRY(status);
  weir_mark end = weir_timeline_end(queue->timeline);
  if (end.step < MAX_BACKLOG) return WEIR_OK;
  return weir_mark_wait((weir_mark){end.timeline, end.step - MAX_BACKLOG + 1});
}

weir_mark weir_queue_submit(weir_queue *queue, weir_task *task) {
  task->next = NULL;
  pthread_mutex_lock(&queue->lock);
  *queue->end = task;
  queue->end = &task->next;
  weir_mark mark = weir_timeline_advance(queue->timeline);
  pthread_cond_signal(&queue->changed);
  pthread_mutex_unlock(&queue->lock);
  return mark;
}
