/* Growable arrays that start out inside their owner, so that short ones need no allocation. */
#ifndef WEIR_BASE_ARRAY_H
#define WEIR_BASE_ARRAY_H

#include <stdlib.h>

#include "base.h"

/* An array points into itself until it grows, so it must not be copied or moved. */
#define WEIR_ARRAY(type, inline_count)                                                             \
  struct {                                                                                         \
    __typeof__(type) *items;                                                                       \
    int count, capacity;                                                                           \
    __typeof__(type) first[inline_count];                                                          \
  }

#define WEIR_ARRAY_INIT(array)                                                                     \
  ((array)->items = (array)->first, (array)->count = 0,                                            \
   (array)->capacity = (int)(sizeof(array)->first / sizeof *(array)->first))

#define WEIR_ARRAY_FREE(array) ((array)->items != (array)->first ? free((array)->items) : (void)0)

/* Makes room for `more` items after the last one, and gives a status. */
#define WEIR_ARRAY_RESERVE(array, more)                                                            \
  ((int64_t)(array)->count + (more) <= (array)->capacity                                           \
       ? WEIR_OK                                                                                   \
       : weir_array_grow(&(array)->items, &(array)->capacity, (array)->first,                      \
                         sizeof *(array)->first, (int64_t)(array)->count + (more)))

weir_status weir_array_grow(void *items, int *capacity, const void *first, size_t item_size,
                            int64_t needed);

/* Points `item` at each element of anything that has `items` and `count`. */
#define WEIR_EACH(item, array)                                                                     \
  for (__typeof__(*(array)->items) *(item) = (array)->items;                                       \
       (item) < (array)->items + (array)->count; (item)++)

#endif
