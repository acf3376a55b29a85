/* Writes tensors to a temporary file, and reads them back through mmap. */
#include "source_file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "block.h"

static weir_status failed(const char *action) {
  return weir_fail(WEIR_ERROR_NO_MEMORY, "can't %s a temporary file: %s", action, strerror(errno));
}

weir_status source_file_append(source_file *source, values data, int64_t count) {
  if (!source->file) source->file = tmpfile();
  if (!source->file) return failed("create");
  int64_t bytes = count * width_of(data.dtype);
  block buffer;
  TRY(block_take(weir_cpu(), bytes, &buffer));
  values_fill(data, buffer.data, count);
  bool written = fwrite(buffer.data, (size_t)bytes, 1, source->file) && fflush(source->file) == 0;
  weir_status status = written ? WEIR_OK : failed("write");
  block_give(&buffer);
  source->bytes += bytes;
  return status;
}

static void drop_pages(source_file *source) {
  if (source->pages) munmap(source->pages, (size_t)source->bytes);
  source->pages = NULL;
}

weir_status source_file_reopen(source_file *source) {
  drop_pages(source);
  void *data = mmap(NULL, (size_t)source->bytes, PROT_READ, MAP_PRIVATE, fileno(source->file), 0);
  if (data == MAP_FAILED) return failed("mmap");
  source->pages = data;
  return WEIR_OK;
}

void source_file_release(source_file *source) {
  drop_pages(source);
  if (source->file) fclose(source->file);
}
