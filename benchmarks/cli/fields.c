/* Prints the fields of a row, or of the machine, as JSON or CSV. */
#include "fields.h"

#include <math.h>
#include <stdio.h>

#include "measure/advice.h"
#include "measure/load.h"
#include "measure/machine.h"
#include "measure/team.h"

typedef struct printer {
  fields_style style;
  int fields;
  bool blank; /* the fields that follow have no values */
} printer;

/* Starts a field, and tells whether its value should follow. JSON leaves out an absent field, and
 * CSV leaves it empty. */
static bool begin(printer *out, const char *key, bool present) {
  present = present && !out->blank;
  if (out->style == FIELDS_JSON) {
    if (present) printf("%s\"%s\": ", out->fields++ ? ", " : "", key);
    return present;
  }
  printf("%s%s", out->fields++ ? "," : "", out->style == FIELDS_CSV_HEADER ? key : "");
  return present && out->style == FIELDS_CSV;
}

static void text(printer *out, const char *key, const char *value) {
  if (!begin(out, key, value && *value) || !value) return;
  putchar('"');
  for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
    if (out->style == FIELDS_JSON && (*c < ' ' || *c > '~' || *c == '"' || *c == '\\'))
      printf("\\u%04x", *c);
    else if (*c == '"')
      fputs("\"\"", stdout);
    else
      putchar(*c);
  }
  putchar('"');
}

static void number(printer *out, const char *key, double value, bool present) {
  if (begin(out, key, present && isfinite(value))) printf("%.6g", value);
}

static void integer(printer *out, const char *key, int64_t value, bool present) {
  if (begin(out, key, present)) printf("%lld", (long long)value);
}

static void flag(printer *out, const char *key, bool value, bool present) {
  if (begin(out, key, present)) fputs(value ? "true" : "false", stdout);
}

static void figures(printer *out, const result *row) {
  const bool explained = row->plan.route != NULL;
  number(out, "ms", row->weir.ms, true);
  number(out, "floor_ms", row->floor.ms, true);
  number(out, "ratio", result_ratio(row), true);
  flag(out, "verified", row->verified, true);
  text(out, "floor", row->floor_name.text);
  text(out, "note", row->note.text);
  number(out, "runtime_ms", row->runtime_ms, row->runtime_ms > 0);
  integer(out, "samples", row->weir.samples, true);
  number(out, "p10_ms", row->weir.p10_ms, true);
  number(out, "p90_ms", row->weir.p90_ms, true);
  number(out, "mean_ms", row->weir.mean_ms, true);
  number(out, "floor_mean_ms", row->floor.mean_ms, true);
  number(out, "call_ms", row->weir.call_ms, true);
  number(out, "cpu_ms", row->weir.cpu_ms, true);
  number(out, "floor_call_ms", row->floor.call_ms, true);
  number(out, "floor_cpu_ms", row->floor.cpu_ms, true);
  number(out, "load_rate", row->weir.load_rate, load_in_use() != NULL);
  number(out, "floor_load_rate", row->floor.load_rate, load_in_use() != NULL);
  number(out, "total_gb_per_s", result_total_rate(row, &row->weir), processes_count() > 1);
  number(out, "floor_total_gb_per_s", result_total_rate(row, &row->floor), processes_count() > 1);
  integer(out, "bytes", row->bytes, row->bytes > 0);
  number(out, "gb_per_s", rate(row->bytes, row->weir.ms), row->bytes > 0);
  number(out, "floor_gb_per_s", rate(row->bytes, row->floor.ms), row->bytes > 0);
  number(out, "read_write_gb_per_s", rate(row->read_write, row->weir.ms), row->read_write > 0);
  flag(out, "in_cache", row->in_cache, explained);
  text(out, "route", row->plan.route);
  text(out, "engine", row->plan.engine);
  integer(out, "link_bytes", row->plan.link_bytes, explained);
  flag(out, "blocks", row->plan.blocks, explained);
  integer(out, "staging_bytes", row->staging_bytes, explained);
}

void fields_print_row(fields_style style, const result *row) {
  printer out = {.style = style};
  text(&out, "name", row->name.text);
  text(&out, "group", row->group);
  out.blank = row->status != WEIR_OK;
  figures(&out, row);
  out.blank = false;
  text(&out, "skipped", result_skipped(row) ? row->reason : NULL);
  text(&out, "error", result_skipped(row) ? NULL : row->reason);
  text(&out, "arguments", row->arguments);
}

void fields_print_machine(void) {
  const machine *facts = this_machine();
  const int cuda = facts->gpu.cuda_version;
  printer out = {.style = FIELDS_JSON};
  text(&out, "weir", weir_version());
  text(&out, "cpu", facts->cpu.text);
  integer(&out, "cores", team_size(), true);
  integer(&out, "threads", weir_num_threads(), true);
  integer(&out, "numa_nodes", facts->numa_nodes, true);
  integer(&out, "cpu_cache_bytes", facts->cache_bytes, facts->cache_bytes > 0);
  integer(&out, "gpus", facts->gpu_count, true);
  text(&out, "no_gpu", facts->no_gpu);
  out.blank = facts->gpu_count == 0;
  text(&out, "gpu", facts->gpu.name);
  integer(&out, "gpu_memory_bytes", facts->gpu.memory_bytes, true);
  integer(&out, "gpu_cache_bytes", facts->gpu.cache_bytes, true);
  text(&out, "gpu_numa_node",
       facts->gpu_numa_node < 0 ? NULL : label_of("%d", facts->gpu_numa_node).text);
  text(&out, "driver", facts->driver.text);
  text(&out, "cuda", label_of("%d.%d", cuda / 1000, cuda % 1000 / 10).text);
  out.blank |= link_rate(facts->link) == 0;
  text(&out, "link", label_of("PCIe %u x%u", facts->link.generation, facts->link.lanes).text);
  number(&out, "link_gb_per_s", link_rate(facts->link), true);
}
