/* Prints rows as they arrive, in the chosen format, and remembers whether any went wrong. */
#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fields.h"
#include "measure/advice.h"
#include "measure/load.h"
#include "measure/machine.h"
#include "measure/processes.h"
#include "measure/team.h"

#define COLUMNS "%-26s %9s %6s %9s %9s %7s %9s %6s"
#define BUSY_COLUMNS "%-22s %8s %8s %6s %9s %8s %6s %9s %8s %6s"

static struct {
  report_format format;
  bool started, progress_shown, faulty;
  int rows, figures;
  char last_reason[512];
} report;

void report_set_format(report_format chosen) { report.format = chosen; }
bool report_is_table(void) { return report.format < REPORT_JSON; }
bool report_is_compact(void) { return report.format == REPORT_COMPACT; }

static void clear_progress(void) {
  if (report.progress_shown) fputs("\r\033[K", stderr);
  report.progress_shown = false;
}

void report_progress(int done, int total, const char *name) {
  fflush(stdout);
  if (!isatty(STDERR_FILENO)) return;
  fprintf(stderr, "\r\033[K[%d/%d] %s", done + 1, total, name);
  report.progress_shown = true;
}

static const char *or_unknown(const label *fact) { return *fact->text ? fact->text : "unknown"; }

static void print_machine(void) {
  const machine *facts = this_machine();
  printf("weir %s, threads: %d\n", weir_version(), weir_num_threads());
  printf("CPU  %s, usable cores: %d, NUMA nodes: %d\n", or_unknown(&facts->cpu), team_size(),
         facts->numa_nodes);
  if (facts->gpu_count == 0) {
    printf("GPU  none: %s\n\n", facts->no_gpu);
    return;
  }
  printf("GPU  %s, %s (first of %d), driver %s, CUDA %d.%d\n", facts->gpu.name,
         size_label(facts->gpu.memory_bytes).text, facts->gpu_count, or_unknown(&facts->driver),
         facts->gpu.cuda_version / 1000, facts->gpu.cuda_version % 1000 / 10);
  const double most = link_rate(facts->link);
  if (most > 0)
    printf("Link PCIe %u x%u, which allows %.1f GB/s each way\n", facts->link.generation,
           facts->link.lanes, most);
  const advice given = advice_for(facts, weir_num_threads());
  for (int i = 0; i < given.count; i++) printf("Note %s\n", given.lines[i]);
  putchar('\n');
}

static void start(void) {
  clear_progress();
  if (report.started) return;
  report.started = true;
  if (report_is_table()) {
    if (!report_is_compact()) print_machine();
  } else if (report.format == REPORT_JSON) {
    fputs("{\"machine\": {", stdout);
    fields_print_machine();
    fputs("},\n \"rows\": [", stdout);
  } else {
    fields_print_row(FIELDS_CSV_HEADER, &(result){.floor.ms = 1, .weir.ms = 1});
    putchar('\n');
  }
}

static void print_figures(const result *row) {
  const timing *time = &row->weir;
  printf(COLUMNS, row->name.text, time_label(time->ms).text,
         label_of("%.0f%%", 100 * (time->p90_ms - time->p10_ms) / time->ms).text,
         time_label(time->call_ms).text, time_label(time->cpu_ms).text,
         row->bytes
             ? label_of("%.*f", rate(row->bytes, time->ms) < 1 ? 4 : 1, rate(row->bytes, time->ms))
                   .text
             : "",
         time_label(row->floor.ms).text, label_of("%.3f", result_ratio(row)).text);
  if (row->read_write) printf("  read+write %.1f GB/s", rate(row->read_write, time->ms));
  if (row->runtime_ms > 0) printf("  cudaMemcpy %s", time_label(row->runtime_ms).text);
  if (*row->note.text) printf("  %s", row->note.text);
  if (row->in_cache) printf("  fits cache");
}

static label ratio_label(double ours, double floor) {
  return floor > 0 ? label_of("%.2f", ours / floor) : label_of("-");
}

static void print_busy_figures(const result *row) {
  const timing *ours = &row->weir, *floor = &row->floor;
  printf(BUSY_COLUMNS, row->name.text, time_label(ours->ms).text, time_label(floor->ms).text,
         ratio_label(ours->ms, floor->ms).text, time_label(ours->mean_ms).text,
         time_label(floor->mean_ms).text, ratio_label(ours->mean_ms, floor->mean_ms).text,
         time_label(ours->cpu_ms).text, time_label(floor->cpu_ms).text,
         ratio_label(ours->cpu_ms, floor->cpu_ms).text);
  if (load_in_use()) printf(" %6.2f %5.2f", ours->load_rate, floor->load_rate);
  if (processes_count() > 1)
    printf("  in all %.1f GB/s, floor %.1f", result_total_rate(row, ours),
           result_total_rate(row, floor));
}

static void print_heading(void) {
  if (report.format == REPORT_TABLE)
    printf(COLUMNS "\n", "", "median", "spread", "returned", "CPU time", "GB/s", "floor", "ratio");
  else
    printf(BUSY_COLUMNS "%s\n", "", "median", "floor", "ratio", "mean", "floor", "ratio",
           "CPU time", "floor", "ratio", load_in_use() ? "   load floor" : "");
}

static void print_row(const result *row) {
  if (report.rows == 0) print_heading();
  if (row->status == WEIR_OK) {
    (report.format == REPORT_TABLE ? print_figures : print_busy_figures)(row);
    puts(row->verified ? "" : "  WRONG DATA");
    if (*row->arguments) printf("    weir-bench copy %s\n", row->arguments);
    return;
  }
  bool repeated = strcmp(row->reason, report.last_reason) == 0;
  printf("%-26s %s: %s\n", row->name.text, result_skipped(row) ? "skipped" : "FAILED",
         repeated ? "for the same reason" : row->reason);
  memcpy(report.last_reason, row->reason, sizeof report.last_reason);
}

static bool is_faulty(const result *row) {
  return row->status == WEIR_OK ? !row->verified : !result_skipped(row);
}

void report_row(const result *row) {
  start();
  if (report_is_table()) {
    print_row(row);
  } else if (report.format == REPORT_JSON) {
    printf("%s\n  {", report.rows ? "," : "");
    fields_print_row(FIELDS_JSON, row);
    putchar('}');
  } else {
    fields_print_row(FIELDS_CSV, row);
    putchar('\n');
  }
  report.rows++;
  if (is_faulty(row)) report.faulty = true;
}

void report_quietly(const result *row) {
  if (!report_is_table() || is_faulty(row)) report_row(row);
}

void report_text(const char *format, ...) {
  if (!report_is_table()) return;
  start();
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  putchar('\n');
}

void report_figure(const char *key, double value) {
  if (report.format != REPORT_JSON) return;
  start();
  printf("%s\"%s\": %.6g", report.figures++ ? ", " : "],\n \"summary\": {", key, value);
}

bool report_end(void) {
  clear_progress();
  if (report.format == REPORT_JSON && report.started) puts(report.figures ? "}}" : "]}");
  if (report.format == REPORT_TABLE && report.rows > 0)
    puts("\nSpread is from the 10th to the 90th percentile. \"Returned\" is when the call came "
         "back.\n"
         "CPU time is a mean over all threads, with the cost of its clock. GB/s is payload, in "
         "10^9 bytes.");
  if (report.format == REPORT_BUSY_TABLE && report.rows > 0)
    puts("\nEach of weir's figures has the floor's on its right. CPU time is a mean over all "
         "threads.\n"
         "\"Load\" is the load's speed while copies run without a pause, over its speed alone.");
  return !report.faulty;
}
