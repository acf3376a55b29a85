/* The queue and worker behind a CPU stream. Each task is one step of the stream's timeline. */
#ifndef WEIR_QUEUE_H
#define WEIR_QUEUE_H

#include "timeline.h"

typedef struct weir_queue weir_queue;

typedef struct weir_task {
  void (*run)(struct weir_task *task); /* It also frees the task. */
  struct weir_task *next;
} weir_task;

weir_status weir_queue_create(weir_timeline *timeline, weir_queue **out);

/* The queue frees itself after its last task. */
void weir_queue_close(weir_queue *queue);

/* Starts the worker on first use, and waits while the queue is full. */
weir_status weir_queue_prepare(weir_queue *queue);

/* Adds a task and returns its step. It can't fail once weir_queue_prepare has succeeded. */
weir_mark weir_queue_submit(weir_queue *queue, weir_task *task);

#endif
