/* Exports tensors to other libraries, and imports theirs, through DLPack. */
#include <inttypes.h>
#include <stdlib.h>
#include <weir/dlpack.h>

#include "capture.h"
#include "dlpack_abi.h"
#include "tensor.h"

static const uint8_t codes[WEIR_DTYPE_COUNT] = {
    [WEIR_BOOL] = WEIR_DL_BOOL,
    [WEIR_INT8] = WEIR_DL_INT,
    [WEIR_INT16] = WEIR_DL_INT,
    [WEIR_INT32] = WEIR_DL_INT,
    [WEIR_INT64] = WEIR_DL_INT,
    [WEIR_UINT8] = WEIR_DL_UINT,
    [WEIR_UINT16] = WEIR_DL_UINT,
    [WEIR_UINT32] = WEIR_DL_UINT,
    [WEIR_UINT64] = WEIR_DL_UINT,
    [WEIR_FLOAT16] = WEIR_DL_FLOAT,
    [WEIR_BFLOAT16] = WEIR_DL_BFLOAT,
    [WEIR_FLOAT32] = WEIR_DL_FLOAT,
    [WEIR_FLOAT64] = WEIR_DL_FLOAT,
    [WEIR_FLOAT8_E4M3FN] = WEIR_DL_FLOAT8_E4M3FN,
    [WEIR_FLOAT8_E5M2] = WEIR_DL_FLOAT8_E5M2,
    [WEIR_COMPLEX64] = WEIR_DL_COMPLEX,
    [WEIR_COMPLEX128] = WEIR_DL_COMPLEX,
    [WEIR_FLOAT8_E3M4] = WEIR_DL_FLOAT8_E3M4,
    [WEIR_FLOAT8_E4M3] = WEIR_DL_FLOAT8_E4M3,
    [WEIR_FLOAT8_E4M3B11FNUZ] = WEIR_DL_FLOAT8_E4M3B11FNUZ,
    [WEIR_FLOAT8_E4M3FNUZ] = WEIR_DL_FLOAT8_E4M3FNUZ,
    [WEIR_FLOAT8_E5M2FNUZ] = WEIR_DL_FLOAT8_E5M2FNUZ,
    [WEIR_FLOAT8_E8M0FNU] = WEIR_DL_FLOAT8_E8M0FNU,
    [WEIR_FLOAT4_E2M1FN] = WEIR_DL_FLOAT4_E2M1FN,
    [WEIR_FLOAT4_E2M1FN_X2] = WEIR_DL_FLOAT4_E2M1FN,
};

static uint8_t bits_of(weir_dtype dtype) {
  return codes[dtype] == WEIR_DL_FLOAT4_E2M1FN ? 4 : (uint8_t)(8 * weir_width(dtype));
}

static uint16_t lanes_of(weir_dtype dtype) { return dtype == WEIR_FLOAT4_E2M1FN_X2 ? 2 : 1; }

/* DLPack packs values of under a byte, unless a flag says that each has a byte to itself. */
static bool is_padded(weir_dtype dtype) { return dtype == WEIR_FLOAT4_E2M1FN; }

static const int32_t device_types[] = {
    [WEIR_PLACE_CPU] = WEIR_DL_CPU,
    [WEIR_PLACE_PINNED] = WEIR_DL_PINNED,
    [WEIR_PLACE_CUDA] = WEIR_DL_CUDA,
};

/* An export is described in both of DLPack's forms, and the consumer gets one of them. */
typedef struct exported {
  weir_dl_versioned versioned;
  weir_dl_legacy legacy;
  weir_tensor *view; /* Unlike the tensor that it came from, a view never gets new storage. */
  weir_export shared;
  weir_view described; /* The consumer may change its shape and strides, so this is a copy. */
} exported;

static void end_export(exported *self) {
  weir_tensor_release(self->view);
  if (self->shared.buffer) weir_export_end(self->shared);
  free(self);
}

static void delete_versioned(weir_dl_versioned *managed) { end_export(managed->manager_ctx); }
static void delete_legacy(weir_dl_legacy *managed) { end_export(managed->manager_ctx); }

static void describe(exported *self) {
  weir_view *view = &self->described;
  weir_place place = weir_tensor_place(self->view);
  weir_dl_tensor tensor = {
      view->data,         device_types[place.kind], place.device,          view->rank,
      codes[view->dtype], bits_of(view->dtype),     lanes_of(view->dtype), view->shape,
      view->strides,      .byte_offset = 0};
  if (weir_view_numel(view) == 0) tensor.data = NULL; /* DLPack asks for this. */
  uint64_t flags = (self->view->read_only ? WEIR_DL_READ_ONLY : 0) |
                   (is_padded(view->dtype) ? WEIR_DL_PADDED : 0);
  self->versioned =
      (weir_dl_versioned){WEIR_DL_MAJOR, WEIR_DL_MINOR, self, delete_versioned, flags, tensor};
  self->legacy = (weir_dl_legacy){tensor, self, delete_legacy};
}

static weir_status begin_export(const weir_tensor *tensor, const weir_share_options *options,
                                bool is_legacy, exported **out) {
  WEIR_TRY(weir_tensor_check(tensor, "`tensor`"));
  weir_share_options terms;
  WEIR_TRY(weir_share_options_read(options, weir_tensor_place(tensor), &terms));
  WEIR_REQUIRE(terms.sharing != WEIR_SHARE_EXCLUSIVE,
               "an export can't be exclusive, since its consumer touches the memory");
  WEIR_REQUIRE(!terms.deleter && !terms.owner_waits, "an export takes no deleter or owner");
  bool read_only = terms.read_only || tensor->read_only;
  if (is_legacy && (read_only || is_padded(tensor->storage.dtype)))
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                     "a %s tensor needs DLPack 1.0 or later, which can mark it so",
                     read_only ? "read-only" : "padded float4");
  WEIR_TRY(weir_capture_refuse("an export"));
  exported *self = calloc(1, sizeof *self);
  if (!self) return WEIR_OUT_OF_MEMORY("an export");
  weir_storage_unpack(&tensor->storage, &self->described);
  weir_status status = weir_tensor_alias(tensor, &self->described, &self->view);
  if (status == WEIR_OK)
    status =
        weir_export_begin(weir_storage_access(&tensor->storage, !read_only), &terms, &self->shared);
  if (status != WEIR_OK) {
    end_export(self);
    return status;
  }
  self->view->read_only = read_only;
  describe(self);
  *out = self;
  return WEIR_OK;
}

weir_status weir_tensor_to_dlpack(const weir_tensor *tensor, const weir_share_options *options,
                                  struct DLManagedTensorVersioned **out) {
  WEIR_NOT_NULL(out);
  exported *self;
  WEIR_TRY(begin_export(tensor, options, false, &self));
  *out = (struct DLManagedTensorVersioned *)&self->versioned;
  return WEIR_OK;
}

weir_status weir_tensor_to_dlpack_legacy(const weir_tensor *tensor,
                                         const weir_share_options *options,
                                         struct DLManagedTensor **out) {
  WEIR_NOT_NULL(out);
  exported *self;
  WEIR_TRY(begin_export(tensor, options, true, &self));
  *out = (struct DLManagedTensor *)&self->legacy;
  return WEIR_OK;
}

static weir_status read_dtype(const weir_dl_tensor *tensor, uint64_t flags, weir_dtype *out) {
  for (weir_dtype dtype = WEIR_BOOL; dtype < WEIR_DTYPE_COUNT; dtype++)
    if (codes[dtype] == tensor->code && bits_of(dtype) == tensor->bits &&
        lanes_of(dtype) == tensor->lanes) {
      if (is_padded(dtype) && !(flags & WEIR_DL_PADDED))
        return WEIR_FAIL(
            WEIR_ERROR_UNSUPPORTED,
            "weir can't address half a byte: pass packed float4 as pairs (2 lanes), or as uint8");
      *out = dtype;
      return WEIR_OK;
    }
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                   "weir has no dtype for DLPack code %d, %d bits, %d lanes", tensor->code,
                   tensor->bits, tensor->lanes);
}

static weir_status read_place(const weir_dl_tensor *tensor, weir_place *out) {
  for (int kind = WEIR_PLACE_CPU; kind <= WEIR_PLACE_CUDA; kind++)
    if (device_types[kind] == tensor->device_type) {
      *out = (weir_place){(weir_place_kind)kind, kind == WEIR_PLACE_CUDA ? tensor->device_id : 0};
      return WEIR_OK;
    }
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                   "DLPack device type %" PRId32 " is not CPU (1), CUDA (2) or pinned (3) memory",
                   tensor->device_type);
}

/* This holds what an import is given, in either form. `own` is set if weir is the producer. */
typedef struct imported {
  const weir_dl_tensor *tensor;
  const exported *own;
  uint64_t flags;
  void (*deleter)(void *managed);
  void *managed;
} imported;

static weir_status make_tensor(const imported *self, const weir_share_options *options,
                               weir_tensor **out) {
  WEIR_NOT_NULL(out);
  const weir_dl_tensor *tensor = self->tensor;
  weir_dtype dtype;
  weir_place place;
  weir_share_options terms;
  WEIR_TRY(read_dtype(tensor, self->flags, &dtype));
  WEIR_TRY(read_place(tensor, &place));
  WEIR_TRY(weir_share_options_read(options, place, &terms));
  WEIR_REQUIRE(!terms.deleter, "an import takes no deleter: the DLPack tensor has its own");
  terms.read_only |= (self->flags & WEIR_DL_READ_ONLY) != 0;
  if (self->own) {
    weir_view view = weir_storage_view(&self->own->view->storage);
    WEIR_TRY(weir_tensor_alias(self->own->view, &view, out));
    (*out)->read_only |= terms.read_only;
    return WEIR_OK;
  }
  uintptr_t address;
  WEIR_REQUIRE(!__builtin_add_overflow((uintptr_t)tensor->data, tensor->byte_offset, &address),
               "the byte offset %" PRIu64 " overflows the address %p", tensor->byte_offset,
               tensor->data);
  terms.size = sizeof terms;
  terms.deleter = self->deleter;
  terms.owner = self->managed;
  void *data = tensor->data ? (void *)address : NULL;
  return weir_tensor_wrap(data, dtype, tensor->ndim, tensor->shape, tensor->strides, place, &terms,
                          out);
}

/* Unless a new buffer took the producer's tensor over, it is deleted now. */
static weir_status end_import(const imported *self, weir_status status) {
  if (status == WEIR_OK && !self->own) return WEIR_OK;
  weir_call_out(self->deleter, self->managed);
  return status;
}

static void release_versioned(void *managed) {
  weir_dl_versioned *self = managed;
  if (self->deleter) self->deleter(self);
}

static void release_legacy(void *managed) {
  weir_dl_legacy *self = managed;
  if (self->deleter) self->deleter(self);
}

weir_status weir_tensor_from_dlpack(struct DLManagedTensorVersioned *managed,
                                    const weir_share_options *options, weir_tensor **out) {
  WEIR_NOT_NULL(managed);
  const weir_dl_versioned *given = (const weir_dl_versioned *)managed;
  imported self = {&given->dl_tensor, .deleter = release_versioned, .managed = managed};
  if (given->major != WEIR_DL_MAJOR)
    return end_import(&self, WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                                       "DLPack version %" PRIu32 " is unknown: weir reads 1.x",
                                       given->major));
  self.own = given->deleter == delete_versioned ? given->manager_ctx : NULL;
  self.flags = given->flags;
  return end_import(&self, make_tensor(&self, options, out));
}

weir_status weir_tensor_from_dlpack_legacy(struct DLManagedTensor *managed,
                                           const weir_share_options *options, weir_tensor **out) {
  WEIR_NOT_NULL(managed);
  const weir_dl_legacy *given = (const weir_dl_legacy *)managed;
  imported self = {&given->dl_tensor, .deleter = release_legacy, .managed = managed};
  self.own = given->deleter == delete_legacy ? given->manager_ctx : NULL;
  return end_import(&self, make_tensor(&self, options, out));
}
