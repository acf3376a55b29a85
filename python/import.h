/* An import makes a tensor over the memory of another library's array. */
#ifndef WEIR_PYTHON_IMPORT_H
#define WEIR_PYTHON_IMPORT_H

#include "producer.h"

typedef struct import_terms {
  /* What the caller asks for. */
  bool fence, exclusive, read_only;
  PyObject *given_stream; /* or NULL */
  bool is_brief;          /* The caller holds the array for longer than weir will use it. */
  bool may_snapshot;      /* A copy of the array's present values would serve as well. */
  bool is_new;            /* The array has just been allocated, so it can't be lazily negated. */

  /* What the import finds out. */
  producer producer;
  stream_object *stream; /* the home stream, or the one on which exclusive data gets ready */
} import_terms;

/* import.c */

/* Gives the caller a tensor over `array`, which is not a Tensor. */
bool import_array(PyObject *array, import_terms *self, weir_tensor **out);

/* The terms on which memory at a place of this kind is shared. Can't fail. */
weir_share_options import_options(const import_terms *self, weir_place_kind kind);

/* Sets `stream`, and orders it after the producer's current stream where the table tells that. */
bool import_choose_stream(import_terms *self, weir_place place);

/* Drops a reference from any thread, with or without the GIL. */
void release_object(void *object);

/* capsule.c: the imports that take a DLPack struct over. */

bool capsules_prepare(void);
bool import_managed(PyObject *array, import_terms *self, weir_tensor **out);

#endif
