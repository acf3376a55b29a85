/* DLPack: what crosses, what is refused, and who owns it. */
#include "outside.h"

#include <string.h>

TestSuite(dlpack, .timeout = TIMEOUT);

static void check_values(const weir_tensor *tensor, const uint8_t *expected, int count) {
  uint8_t values[16];
  OK(weir_tensor_to_array(tensor, values, WEIR_UINT8, count, NULL));
  CHECK(memcmp(values, expected, (size_t)count) == 0);
}

static void imports_any_layout(weir_place place, dl_version version) {
  uint8_t at[32];
  pattern_fill(at, sizeof at, 1);
  const struct {
    int rank, count;
    int64_t shape[2], strides[2];
    bool null_strides;
    uint8_t expected[6];
  } layouts[] = {
      {2, 6, {2, 3}, {0, 0}, true, {at[9], at[10], at[11], at[12], at[13], at[14]}},
      {2, 6, {2, 3}, {1, -4}, false, {at[9], at[5], at[1], at[10], at[6], at[2]}},
      {2, 4, {2, 2}, {0, 7}, false, {at[9], at[16], at[9], at[16]}},
      {2, 2, {1, 2}, {INT64_MIN, 3}, false, {at[9], at[12]}},
      {2, 0, {3, 0}, {5, 1}, false, {0}},
      {0, 1, {0}, {0}, true, {at[9]}},
  };
  producer *from = new_producer(place, 1);
  for (int i = 0; i < COUNT(layouts); i++) {
    memcpy(from->shape, layouts[i].shape, sizeof layouts[i].shape);
    memcpy(from->strides, layouts[i].strides, sizeof layouts[i].strides);
    from->tensor.ndim = layouts[i].rank;
    from->tensor.shape = layouts[i].rank ? from->shape : NULL;
    from->tensor.strides = layouts[i].null_strides ? NULL : from->strides;
    from->tensor.data = layouts[i].count ? from->memory : NULL;
    from->tensor.byte_offset = 9;
    from->deletions = 0;
    weir_tensor *tensor = NULL;
    OK(import_from(from, version, NULL, &tensor));
    CHECK(weir_place_equal(weir_tensor_place(tensor), place) && !weir_tensor_is_read_only(tensor));
    check_values(tensor, layouts[i].expected, layouts[i].count);
    CHECK(from->deletions == 0);
    RELEASE(tensor);
    OK(weir_device_synchronize(place.kind == WEIR_PLACE_PINNED ? weir_cuda(0) : place));
    CHECK(from->deletions == 1, "layout %d", i);
  }
  free_producer(from);
}

static void exports_describe_the_view(weir_place place, dl_version version) {
  size_t before = stats_of(place).in_use;
  weir_tensor *matrix = new_tensor(WEIR_INT16, place, SHAPE(4, 6));
  weir_tensor *view = new_slice(matrix, 1, 5, 0, -2);
  consumer whole, part;
  OK(export_to(matrix, version, NULL, &whole));
  OK(export_to(view, version, NULL, &part));
  RELEASE(matrix, view);
  const weir_dl_tensor *seen = part.tensor;
  CHECK(seen->device_type == ((int[]){1, 3, 2})[place.kind] && seen->device_id == place.device);
  CHECK(seen->ndim == 2 && seen->shape[0] == 4 && seen->shape[1] == 3);
  CHECK(seen->strides[0] == 6 && seen->strides[1] == -2 && whole.tensor->strides[1] == 1);
  CHECK((char *)seen->data + seen->byte_offset ==
        (char *)whole.tensor->data + whole.tensor->byte_offset + 10);
  if (version == VERSIONED) CHECK(part.versioned->major == 1 && part.versioned->flags == 0);
  end_export(whole);
  CHECK(stats_of(place).in_use > before, "an export keeps the memory");
  end_export(part);
  CHECK(stats_of(place).in_use == before);
}

static void own_exports_come_back_as_views(weir_place place, dl_version version) {
  weir_context *ctx = new_context(context_place_for(place, place));
  weir_tensor *tensor = new_pattern(place, MIB, 1), *source = new_pattern(place, MIB, 2);
  weir_tensor *other_shape = new_pattern(place, 8, 3);
  consumer lent;
  OK(export_to(tensor, version, NULL, &lent));
  FAILS(copy_in_place(tensor, other_shape, ctx), WEIR_ERROR_INVALID, "export");
  weir_tensor *back = import_back(lent);
  hold *held = hold_context(ctx, HOLD_LONG_MS);
  OK(copy_in_place(back, source, ctx));
  CHECK_HELD(held); /* shared host memory would have waited */
  hold_release(held);
  CHECK_PATTERN(tensor, 2, NULL);
  RELEASE(back);
  OK(copy_in_place(tensor, other_shape, ctx)); /* nothing is left of the export */
  RELEASE(tensor, source, other_shape);
  weir_context_release(ctx);
}

static void read_only_crosses_both_ways(weir_place place, dl_version version) {
  weir_share_options read_only = {sizeof read_only, .read_only = true};
  producer *from = new_producer(place, 1);
  from->versioned.flags = WEIR_DL_READ_ONLY;
  weir_tensor *tensor = NULL, *own = new_pattern(place, BYTES, 2);
  OK(import_from(from, version, version == LEGACY ? &read_only : NULL, &tensor));
  FAILS(copy_in_place(tensor, own, NULL), WEIR_ERROR_INVALID, "read-only");
  CHECK_PATTERN(tensor, 1, NULL);
  for (int asked = 0; asked < 2; asked++) {
    consumer lent;
    weir_status status = export_to(asked ? own : tensor, version, asked ? &read_only : NULL, &lent);
    if (version == LEGACY) {
      FAILS(status, WEIR_ERROR_UNSUPPORTED, "read-only");
      continue;
    }
    OK(status);
    CHECK(lent.versioned->flags == WEIR_DL_READ_ONLY);
    weir_tensor *back = import_back(lent);
    CHECK(weir_tensor_is_read_only(back) && !weir_tensor_is_read_only(own));
    RELEASE(back);
  }
  RELEASE(tensor, own);
  free_producer(from);
}

static void run_cases(weir_place place) {
  for (dl_version version = VERSIONED; version < VERSIONS; version++) {
    describe_case("%s, %s", weir_place_name(place).text, version ? "legacy" : "versioned");
    imports_any_layout(place, version);
    exports_describe_the_view(place, version);
    own_exports_come_back_as_views(place, version);
    read_only_crosses_both_ways(place, version);
  }
}

Test(dlpack, cpu_tensors_cross_both_ways) { run_cases(weir_cpu()); }

/* The producer is deleted at once, and can be used again. */
#define REFUSED(change, status, ...)                                                               \
  do {                                                                                             \
    producer intact = *from;                                                                       \
    weir_tensor *out = NULL;                                                                       \
    change;                                                                                        \
    FAILS(import_from(from, version, &options, &out), status, __VA_ARGS__);                        \
    CHECK(!out && from->deletions == 1);                                                           \
    *from = intact;                                                                                \
  } while (0)

Test(dlpack, pinned_and_device_tensors_cross_both_ways) {
  weir_place places[MAX_PLACES];
  for (int i = all_places(places) - 1; i > 0; i--) run_cases(places[i]);

  producer *from = new_producer(weir_cpu(), 1);
  weir_share_options options = {.size = sizeof options};
  dl_version version = VERSIONED;
  REFUSED(from->tensor.device_type = WEIR_DL_CUDA, WEIR_ERROR_INVALID, "cpu memory", "cuda:0");
  REFUSED(from->tensor.device_type = WEIR_DL_PINNED, WEIR_ERROR_INVALID, "cpu memory", "pinned");
  from->tensor.device_type = WEIR_DL_CUDA;
  REFUSED(from->tensor.device_id = 63, WEIR_ERROR_NO_DEVICE, "63");
  from->deletions = 1;
  free_producer(from);
}

Test(dlpack, every_dtype_has_the_code_of_the_specification) {
  static const uint8_t codes[WEIR_DTYPE_COUNT] = {0, 6, 0,  0,  0, 0, 1, 1, 1, 1,  2,  4,
                                                  2, 2, 10, 12, 5, 5, 7, 8, 9, 11, 13, 14};
  producer *from = new_producer(weir_cpu(), 1);
  from->shape[0] = 4;
  for (weir_dtype dtype = WEIR_BOOL; dtype < WEIR_FLOAT4_E2M1FN; dtype++) {
    describe_case("%s", weir_dtype_name(dtype));
    from->tensor.code = codes[dtype];
    from->tensor.bits = (uint8_t)(8 * weir_dtype_size(dtype));
    from->deletions = 0;
    weir_tensor *tensor = NULL;
    OK(import_from(from, VERSIONED, NULL, &tensor));
    CHECK(weir_tensor_dtype(tensor) == dtype);
    consumer lent;
    OK(export_to(tensor, VERSIONED, NULL, &lent));
    RELEASE(tensor);
    CHECK(lent.tensor->code == codes[dtype] && lent.tensor->bits == from->tensor.bits);
    CHECK(lent.tensor->lanes == 1 && lent.tensor->data == from->memory && from->deletions == 0);
    end_export(lent);
  }
  free_producer(from);
}

Test(dlpack, float4_is_a_pair_in_a_byte_or_else_marked_as_padded) {
  weir_tensor *pairs = new_tensor(WEIR_FLOAT4_E2M1FN_X2, weir_cpu(), SHAPE(4)), *padded, *back;
  OK(weir_tensor_bitcast(pairs, WEIR_FLOAT4_E2M1FN, &padded));
  for (int lanes = 1; lanes <= 2; lanes++) {
    struct DLManagedTensorVersioned *managed;
    OK(weir_tensor_to_dlpack(lanes == 2 ? pairs : padded, NULL, &managed));
    const weir_dl_versioned *seen = (const weir_dl_versioned *)managed;
    CHECK(seen->dl_tensor.code == 17 && seen->dl_tensor.bits == 4);
    CHECK(seen->dl_tensor.lanes == lanes && seen->flags == (lanes == 2 ? 0 : 4));
    OK(weir_tensor_from_dlpack(managed, NULL, &back));
    CHECK(weir_tensor_dtype(back) == weir_tensor_dtype(lanes == 2 ? pairs : padded));
    RELEASE(back);
  }
  FAILS(weir_tensor_to_dlpack_legacy(padded, NULL, &(struct DLManagedTensor *){NULL}),
        WEIR_ERROR_UNSUPPORTED, "padded");
  RELEASE(pairs, padded);
}

Test(dlpack, an_empty_export_has_no_address) {
  weir_tensor *whole = new_tensor(WEIR_INT32, weir_cpu(), SHAPE(4));
  weir_tensor *none = new_slice(whole, 0, 2, 2, 1);
  consumer lent;
  OK(export_to(none, VERSIONED, NULL, &lent));
  CHECK(lent.tensor->data == NULL && lent.tensor->shape[0] == 0);
  end_export(lent);
  RELEASE(whole, none);
}

Test(dlpack, a_malformed_tensor_is_refused_and_deleted_once) {
  producer *from = new_producer(weir_cpu(), 1);
  weir_dl_tensor *bad = &from->tensor;
  for (dl_version version = VERSIONED; version < VERSIONS; version++) {
    weir_share_options options = {.size = sizeof options};
    REFUSED(bad->ndim = -1, WEIR_ERROR_INVALID, "rank -1");
    REFUSED(bad->ndim = 17, WEIR_ERROR_INVALID, "rank 17");
    REFUSED(bad->shape = NULL, WEIR_ERROR_INVALID, "shape", "NULL");
    REFUSED(bad->data = NULL, WEIR_ERROR_INVALID, "data", "NULL");
    REFUSED(bad->shape[0] = -5, WEIR_ERROR_INVALID, "-5");
    REFUSED(bad->shape[0] = INT64_MAX, WEIR_ERROR_INVALID, "overflow");
    REFUSED(bad->strides[0] = INT64_MIN, WEIR_ERROR_INVALID, "overflow");
    REFUSED(bad->strides[0] = -((int64_t)1 << 39), WEIR_ERROR_INVALID, "address space");
    REFUSED(bad->byte_offset = UINT64_MAX, WEIR_ERROR_INVALID, "byte offset");
    REFUSED(bad->lanes = 4, WEIR_ERROR_UNSUPPORTED, "4 lanes");
    REFUSED(bad->bits = 4, WEIR_ERROR_UNSUPPORTED, "4 bits");
    REFUSED((bad->code = 17, bad->bits = 4), WEIR_ERROR_UNSUPPORTED, "half a byte");
    REFUSED(bad->code = 3, WEIR_ERROR_UNSUPPORTED, "code 3");
    REFUSED(bad->device_type = 13, WEIR_ERROR_UNSUPPORTED, "device type 13");
    REFUSED(options.sharing = WEIR_SHARE_STREAM, WEIR_ERROR_INVALID, "home stream");
    REFUSED(options = ((weir_share_options){sizeof options, .deleter = free}), WEIR_ERROR_INVALID,
            "deleter");
    REFUSED(options.size = 0, WEIR_ERROR_INVALID, "size");
  }
  FAILS(import_from(from, VERSIONED, NULL, NULL), WEIR_ERROR_INVALID, "out");
  free_producer(from);
  weir_tensor *out = NULL;
  FAILS(weir_tensor_from_dlpack(NULL, NULL, &out), WEIR_ERROR_INVALID, "managed");
  FAILS(weir_tensor_from_dlpack_legacy(NULL, NULL, &out), WEIR_ERROR_INVALID, "managed");
}

Test(dlpack, only_the_major_version_must_match_and_a_deleter_is_optional) {
  producer *from = new_producer(weir_cpu(), 1);
  weir_tensor *tensor = NULL;
  from->versioned.major = 2;
  from->tensor.shape = (int64_t *)1; /* another version's layout must not be followed */
  FAILS(import_from(from, VERSIONED, NULL, &tensor), WEIR_ERROR_UNSUPPORTED, "version 2");
  from->tensor.shape = from->shape;
  from->versioned = (weir_dl_versioned){.major = 1, .minor = 99};
  from->legacy.deleter = NULL;
  for (dl_version version = VERSIONED; version < VERSIONS; version++) {
    OK(import_from(from, version, NULL, &tensor));
    CHECK_PATTERN(tensor, 1, NULL);
    RELEASE(tensor);
  }
  free_producer(from);
}

static weir_status break_down(const weir_op_call *call) {
  (void)call;
  return weir_fail(WEIR_ERROR_KERNEL, "broke down");
}

Test(dlpack, a_refused_export_leaves_the_tensor_unshared) {
  weir_tensor *tensor = new_pattern(weir_cpu(), MIB, 1), *none = new_unallocated(WEIR_INT8);
  weir_share_options exclusive = {sizeof exclusive, .sharing = WEIR_SHARE_EXCLUSIVE};
  weir_op op = {sizeof op, "break", break_down, .output_count = 1};
  OK(weir_op_run(NULL, &op, NULL, &tensor, NULL));
  for (dl_version version = VERSIONED; version < VERSIONS; version++) {
    consumer lent;
    FAILS(export_to(NULL, version, NULL, &lent), WEIR_ERROR_INVALID, "NULL");
    FAILS(export_to(none, version, NULL, &lent), WEIR_ERROR_INVALID, "no storage");
    FAILS(export_to(tensor, version, &exclusive, &lent), WEIR_ERROR_INVALID, "exclusive");
    FAILS(export_to(tensor, version, NULL, &lent), WEIR_ERROR_KERNEL, "broke down");
  }
  OK(weir_tensor_from_array(tensor, "new", WEIR_UINT8, SHAPE(3), weir_cpu(), NULL));
  RELEASE(tensor, none);
}
