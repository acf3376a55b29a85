/* The entry point of weir-bench, which shows what a copy costs and how far that is from the
 * hardware. */
#include <stdio.h>

#include "commands/commands.h"
#include "measure/block.h"
#include "measure/machine.h"
#include "measure/processes.h"
#include "measure/team.h"
#include "report.h"

enum { EXIT_FAULT = 1, EXIT_REFUSED = 2 };

static const char usage[] =
    "Usage: weir-bench [COMMAND] [OPTIONS]\n"
    "Times copies beside a floor that is measured without weir, and verifies each result.\n"
    "\n"
    "overview            The default: bandwidth and latency between each pair of places\n"
    "  --size SIZE         of the copies that show bandwidth (256MiB)\n"
    "copy                One copy that you describe, with its route explained\n"
    "  --from PLACE        (cpu)\n"
    "  --to PLACE          (cuda:0, or cpu without a GPU)\n"
    "  --shape AxBx...     the source tensor; or --size SIZE for one axis (256MiB)\n"
    "  --slice A:B:C,...   a slice of it, as in Python\n"
    "  --permute I,J,...   then a new order of its axes\n"
    "  --scatter           that view is the destination, and the source is contiguous\n"
    "  --dtype DTYPE       of the source (float32); --to-dtype DTYPE converts\n"
    "  --offset N          elements before the source; --to-offset N for the destination\n"
    "  --count N           that many tensors, in one batch\n"
    "  --one-by-one        in a call each instead; --await-each also waits for each\n"
    "  --from-file         the source is a cached file, through a new mmap each time\n"
    "  --fresh             the destination is a new tensor, with untouched pages\n"
    "  --floor FLOOR       hardware (the default); calls, a raw copy of each tensor on the same\n"
    "                      kinds of memory; or pinned-calls, the same with pinned memory\n"
    "  --processes N       that many processes make the copy at once\n"
    "sweep               Sizes in steps of 4 times, beside the raw call on the same memory\n"
    "  --from PLACE,...    --to PLACE,...  every pair of them (the main routes, and with\n"
    "                      several GPUs a matrix of every pair)\n"
    "  --min SIZE          (4)  --max SIZE (4GiB)\n"
    "  --both-ways         a copy in each direction at once\n"
    "  --contexts N        that many copies at once in each direction\n"
    "layouts             Random permutations, slices and conversions, worst first\n"
    "  --seed N (0)  --count N (200)  --size SIZE (64MiB)\n"
    "  --route ROUTE       only device, upload, download or host\n"
    "  --pinned            uploads and downloads use pinned memory\n"
    "race [ROW...]       The copies by which weir's speed is judged. A ROW may hold * and ?\n"
    "  --rows FILE         other rows: on each line a name, and then options of copy\n"
    "ops [ROW...]        Built-in ops, the cost of an op, and a streaming MLP\n"
    "  --size SIZE         of an elementwise operand; the other rows scale with it (1GiB)\n"
    "\n"
    "With copy, sweep, layouts and race:\n"
    "  --beside LOAD       matmul or decode keeps the GPU busy, and cpu keeps every core busy\n"
    "  --pause MS          sleeps that long after each copy, and counts the CPU time meanwhile\n"
    "  --cold              pageable sources are memory that no cache holds\n"
    "\n"
    "With any command:\n"
    "  --compact           one line a row, with mean and CPU times, and nothing around the table\n"
    "  --json, --csv       output for programs; times in ms, rates in 10^9 bytes/s\n"
    "  --threads N         the most threads that weir may use\n"
    "  --samples N         exactly that many for each row; by default short rows take more\n"
    "  --duration MS       or as many as fit in that time\n"
    "  --help, --version\n"
    "\n"
    "A PLACE is cpu (pageable), pinned or cuda:N. In a SIZE, K and KiB are 1024 and KB is 1000.\n"
    "A row that the machine lacks a GPU or the memory for is skipped, with the reason.\n"
    "Exit status: 1 if a row failed or had wrong data, 2 if the request can't be carried out.\n"
    "\n"
    "Examples:\n"
    "  weir-bench copy --shape 256x224x224x3 --dtype u8 --permute 0,3,1,2 --to-dtype f16\n"
    "  weir-bench copy --from pinned --shape 8192x8192 --slice :,:2048\n"
    "  weir-bench sweep --from pinned --to cuda:0 --both-ways --csv\n"
    "  weir-bench race pageable-up pageable-down --threads 4\n"
    "  weir-bench race 'pinned-*' --beside matmul --compact\n";

static weir_status run(const options *given) {
  static weir_status (*const commands[COMMAND_COUNT])(const options *) = {
      [OVERVIEW] = run_overview, [RACE] = run_race, [LAYOUTS] = run_layouts,
      [SWEEP] = run_sweep,       [COPY] = run_copy, [OPS] = run_ops};
  /* What forks comes before any thread. Floors use every core, however weir is capped. */
  TRY(processes_start((int)given->processes));
  if (given->beside == LOAD_CPU) TRY(load_create(LOAD_CPU));
  TRY(team_start(machine_usable_cores()));
  this_machine(); /* It notes how busy the GPU is, so it comes before any load or copy. */
  if (given->beside != LOAD_CPU) TRY(load_create(given->beside));
  if (given->threads) TRY(weir_set_num_threads((int)given->threads));
  report_set_format(given->json           ? REPORT_JSON
                    : given->csv          ? REPORT_CSV
                    : given->compact      ? REPORT_COMPACT
                    : is_disturbed(given) ? REPORT_BUSY_TABLE
                                          : REPORT_TABLE);
  return commands[given->command](given);
}

int main(int argc, char **argv) {
  options given;
  if (options_parse(argc, argv, &given) != WEIR_OK) {
    fprintf(stderr, "weir-bench: %s\nSee 'weir-bench --help'.\n", weir_last_error());
    return EXIT_REFUSED;
  }
  weir_status status = WEIR_OK;
  if (given.help)
    fputs(usage, stdout);
  else if (given.version)
    printf("weir-bench %s\n", weir_version());
  else
    status = run(&given);

  bool sound = report_end();
  if (status != WEIR_OK) fprintf(stderr, "weir-bench: %s\n", weir_last_error());
  processes_leave();
  block_trim();
  if (fflush(stdout) != 0 || ferror(stdout)) {
    fputs("weir-bench: can't write the output\n", stderr);
    return EXIT_FAULT;
  }
  return status != WEIR_OK ? EXIT_REFUSED : sound ? 0 : EXIT_FAULT;
}
