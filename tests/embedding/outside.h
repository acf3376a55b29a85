/* Outside code, as a producer and a consumer of DLPack tensors of either version. */
#ifndef EMBEDDING_OUTSIDE_H
#define EMBEDDING_OUTSIDE_H

#include "../../framework/tensor/dlpack_abi.h"
#include "check.h"

#define BYTES (64 * KIB)

typedef enum dl_version { VERSIONED, LEGACY, VERSIONS } dl_version;

/* A uint8 vector of BYTES that outside code owns. Change `tensor` before the import. */
typedef struct producer {
  weir_dl_tensor tensor;
  int64_t shape[WEIR_MAX_RANK + 1], strides[WEIR_MAX_RANK + 1];
  weir_dl_versioned versioned;
  weir_dl_legacy legacy;
  int deletions;
  weir_place place;
  char *memory;
} producer;

/* Its memory holds the pattern of `seed`. */
producer *new_producer(weir_place place, uint64_t seed);
weir_status import_from(producer *from, dl_version version, const weir_share_options *options,
                        weir_tensor **out);
/* Checks that the deleter has run once. */
void free_producer(producer *from);

/* An export, in the consumer's hands. */
typedef struct consumer {
  const weir_dl_tensor *tensor;
  weir_dl_versioned *versioned;
  weir_dl_legacy *legacy;
} consumer;

weir_status export_to(const weir_tensor *tensor, dl_version version,
                      const weir_share_options *options, consumer *out);
weir_tensor *import_back(consumer lent);
void end_export(consumer lent);

/* A raw stream of GPU 0, and weir's name for it. */
typedef struct outside_stream {
  void *raw;
  weir_stream *borrowed;
} outside_stream;

outside_stream new_outside_stream(void);
void free_outside_stream(outside_stream stream);
/* Names the stream unless the sharing is fenced. */
weir_share_options terms_for(weir_sharing sharing, outside_stream stream);

/* BYTES of pinned memory that weir doesn't know, with the pattern of `seed`. */
char *new_raw_pinned(uint64_t seed);
#define CHECK_RAW(data, seed) CHECK(pattern_mismatch(data, BYTES, seed) < 0)

/* Gives work that lacks a wait the time to run early, and checks that the host never waited. */
void let_go(gpu_hold *held);
gpu_hold *hold_long(weir_context *ctx);

#endif
