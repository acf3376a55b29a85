/* Parses the command line, from one table of the options that each command takes. */
#include "options.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measure/baseline.h"
#include "measure/processes.h"

static const char *const command_names[COMMAND_COUNT] = {"overview", "race", "layouts",
                                                         "sweep",    "copy", "ops"};

typedef enum value_kind { FLAG, NUMBER, SIZE, PLACES, DTYPE, LOAD, TEXT } value_kind;

typedef struct option {
  const char *name;
  unsigned commands;
  value_kind kind;
  size_t field;
  int64_t least, most;
} option;

#define IN(command) (1U << (command))
#define ALL (~0U)
#define COPIES (IN(RACE) | IN(COPY) | IN(SWEEP) | IN(LAYOUTS))
#define AT(member) offsetof(options, member)
#define MAX_SIZE (INT64_C(1) << 48)

static const option known[] = {
    {"--help", ALL, FLAG, AT(help), 0, 0},
    {"-h", ALL, FLAG, AT(help), 0, 0},
    {"--version", ALL, FLAG, AT(version), 0, 0},
    {"--json", ALL, FLAG, AT(json), 0, 0},
    {"--csv", ALL, FLAG, AT(csv), 0, 0},
    {"--threads", ALL, NUMBER, AT(threads), 1, WEIR_MAX_THREADS},
    {"--samples", ALL, NUMBER, AT(samples), 1, 2000},
    {"--duration", ALL, NUMBER, AT(duration), 1, 3600000},
    {"--compact", ALL, FLAG, AT(compact), 0, 0},
    {"--beside", COPIES, LOAD, AT(beside), 0, 0},
    {"--pause", COPIES, NUMBER, AT(pause), 1, 10000},
    {"--cold", COPIES, FLAG, AT(cold), 0, 0},
    {"--processes", IN(COPY), NUMBER, AT(processes), 1, MAX_PROCESSES},
    {"--rows", IN(RACE), TEXT, AT(rows), 0, 0},
    {"--pinned", IN(LAYOUTS), FLAG, AT(pinned), 0, 0},
    {"--size", IN(OVERVIEW) | IN(LAYOUTS) | IN(COPY) | IN(OPS), SIZE, AT(size), 1, MAX_SIZE},
    {"--seed", IN(LAYOUTS), NUMBER, AT(seed), 0, UINT32_MAX},
    {"--count", IN(LAYOUTS) | IN(COPY), NUMBER, AT(count), 1, 100000},
    {"--route", IN(LAYOUTS), TEXT, AT(route), 0, 0},
    {"--from", IN(SWEEP) | IN(COPY), PLACES, AT(from), 0, 0},
    {"--to", IN(SWEEP) | IN(COPY), PLACES, AT(to), 0, 0},
    {"--min", IN(SWEEP), SIZE, AT(min), 1, MAX_SIZE},
    {"--max", IN(SWEEP), SIZE, AT(max), 1, MAX_SIZE},
    {"--both-ways", IN(SWEEP), FLAG, AT(both_ways), 0, 0},
    {"--contexts", IN(SWEEP), NUMBER, AT(contexts), 1, MAX_CHANNELS / 2},
    {"--shape", IN(COPY), TEXT, AT(shape), 0, 0},
    {"--slice", IN(COPY), TEXT, AT(slice), 0, 0},
    {"--permute", IN(COPY), TEXT, AT(permute), 0, 0},
    {"--dtype", IN(COPY), DTYPE, AT(dtype), 0, 0},
    {"--to-dtype", IN(COPY), DTYPE, AT(to_dtype), 0, 0},
    {"--offset", IN(COPY), NUMBER, AT(offset), 0, INT32_MAX},
    {"--to-offset", IN(COPY), NUMBER, AT(to_offset), 0, INT32_MAX},
    {"--scatter", IN(COPY), FLAG, AT(scatter), 0, 0},
    {"--fresh", IN(COPY), FLAG, AT(fresh), 0, 0},
    {"--from-file", IN(COPY), FLAG, AT(from_file), 0, 0},
    {"--one-by-one", IN(COPY), FLAG, AT(one_by_one), 0, 0},
    {"--await-each", IN(COPY), FLAG, AT(await_each), 0, 0},
    {"--floor", IN(COPY), TEXT, AT(floor), 0, 0},
};

weir_status choose(const char *what, const char *word, const char *const *choices, int count,
                   int *out) {
  char list[1024] = "";
  for (int i = 0; i < count; i++) {
    if (strcasecmp(word, choices[i]) == 0) {
      *out = i;
      return WEIR_OK;
    }
    size_t used = strlen(list);
    snprintf(list + used, sizeof list - used, " %s", choices[i]);
  }
  return weir_fail(WEIR_ERROR_INVALID, "unknown %s '%s'; there are:%s", what, word, list);
}

static weir_status read_number(const option *wanted, const char *text, int64_t *out) {
  char *end;
  *out = strtoll(text, &end, 10);
  if (end != text && !*end && *out >= wanted->least && *out <= wanted->most) return WEIR_OK;
  return weir_fail(WEIR_ERROR_INVALID, "'%s' isn't a whole number from %lld to %lld", text,
                   (long long)wanted->least, (long long)wanted->most);
}

/* "64m" and "64MiB" count in 1024s, as dd has it, and "64MB" in 1000s. Returns 0 for other text. */
static double read_unit(const char *text) {
  static const char prefixes[] = "kmgt";
  if (!*text || strcasecmp(text, "b") == 0) return 1;
  const char *prefix = strchr(prefixes, tolower((unsigned char)*text++));
  if (!prefix) return 0;
  double power = (double)(prefix - prefixes + 1);
  if (strcasecmp(text, "b") == 0) return pow(1000, power);
  return !*text || !strcasecmp(text, "i") || !strcasecmp(text, "ib") ? pow(1024, power) : 0;
}

static weir_status read_size(const option *wanted, const char *text, int64_t *out) {
  char *end;
  double number = strtod(text, &end), unit = read_unit(end + strspn(end, " "));
  if (end == text || unit == 0 || isnan(number))
    return weir_fail(WEIR_ERROR_INVALID, "'%s' isn't a size such as 4096, 64KiB or 1.5G", text);
  double bytes = number * unit;
  if (bytes < (double)wanted->least || bytes > (double)wanted->most)
    return weir_fail(WEIR_ERROR_INVALID, "'%s' isn't between %s and %s", text,
                     size_label(wanted->least).text, size_label(wanted->most).text);
  *out = llround(bytes);
  return WEIR_OK;
}

static weir_status read_places(const char *text, place_list *out) {
  for (out->count = 0; out->count < MAX_LIST; text++) {
    int length = (int)strcspn(text, ",");
    TRY(weir_place_parse(label_of("%.*s", length, text).text, &out->places[out->count++]));
    text += length;
    if (!*text) return WEIR_OK;
  }
  return weir_fail(WEIR_ERROR_INVALID, "more than %d places", MAX_LIST);
}

static weir_status read_load(const char *text, load_kind *out) {
  static const char *const names[LOAD_KINDS] = {"none", "matmul", "decode", "cpu"};
  int index = 0;
  TRY(choose("load", text, names, LOAD_KINDS, &index));
  *out = (load_kind)index;
  return WEIR_OK;
}

static weir_status read_value(const option *wanted, const char *text, options *out) {
  void *field = (char *)out + wanted->field;
  if (wanted->kind == FLAG && text) return weir_fail(WEIR_ERROR_INVALID, "it takes no value");
  if (wanted->kind != FLAG && !text) return weir_fail(WEIR_ERROR_INVALID, "it needs a value");
  switch (wanted->kind) {
  case NUMBER: return read_number(wanted, text, field);
  case SIZE: return read_size(wanted, text, field);
  case PLACES: return read_places(text, field);
  case DTYPE: return weir_dtype_parse(text, field);
  case LOAD: return read_load(text, field);
  case TEXT: *(const char **)field = text; break;
  case FLAG: *(bool *)field = true; break;
  }
  return WEIR_OK;
}

/* Reads "--name", "--name value" or "--name=value", and leaves *words at its last word. */
static weir_status read_option(char ***words, options *out, bool *seen) {
  const char *word = **words;
  int length = (int)strcspn(word, "=");
  for (int i = 0; i < COUNT_OF(known); i++) {
    if (strncmp(word, known[i].name, (size_t)length) != 0 || known[i].name[length]) continue;
    const char *value = word[length] ? word + length + 1 : NULL, *next = (*words)[1];
    if (!value && known[i].kind != FLAG && next && strncmp(next, "--", 2) != 0) value = *++*words;
    seen[i] = true;
    if (read_value(&known[i], value, out) == WEIR_OK) return WEIR_OK;
    return weir_fail(WEIR_ERROR_INVALID, "%s: %s", known[i].name, weir_last_error());
  }
  return weir_fail(WEIR_ERROR_INVALID, "unknown option '%.*s'", length, word);
}

static weir_status read_word(const char *word, bool first, options *out) {
  if (first && strcmp(word, "help") == 0) {
    out->help = true;
  } else if (first) {
    int index = 0;
    TRY(choose("command", word, command_names, COMMAND_COUNT, &index));
    out->command = (command)index;
  } else if ((out->command == RACE || out->command == OPS) && out->name_count < MAX_LIST) {
    out->names[out->name_count++] = word;
  } else if (!out->help) {
    return weir_fail(WEIR_ERROR_INVALID, "unexpected argument '%s'", word);
  }
  return WEIR_OK;
}

static weir_status refuse_both(bool both_given, const char *one, const char *other) {
  return both_given ? weir_fail(WEIR_ERROR_INVALID, "give %s or %s, not both", one, other)
                    : WEIR_OK;
}

weir_status options_parse(int argc, char **argv, options *out) {
  bool seen[COUNT_OF(known)] = {false};
  int plain_words = 0;
  *out = (options){.command = OVERVIEW};
  for (char **words = argv + 1; words < argv + argc; words++)
    TRY(**words == '-' ? read_option(&words, out, seen) : read_word(*words, !plain_words++, out));
  for (int i = 0; i < COUNT_OF(known); i++)
    if (seen[i] && !(known[i].commands & IN(out->command)))
      return weir_fail(WEIR_ERROR_INVALID, "%s isn't an option of the command '%s'", known[i].name,
                       command_names[out->command]);
  TRY(refuse_both(out->json && out->csv, "--json", "--csv"));
  TRY(refuse_both(out->samples && out->duration, "--samples", "--duration"));
  TRY(refuse_both(out->cold && out->both_ways, "--cold", "--both-ways"));
  return refuse_both(out->processes > 1 && out->beside != LOAD_NONE, "--processes", "--beside");
}

sampling sampling_of(const options *given, int at_least, double budget_ms) {
  if (given->duration) budget_ms = (double)given->duration;
  return (sampling){.at_least = (int)or_default(given->samples, at_least),
                    .budget_ms = given->samples ? 0 : budget_ms,
                    .pause_ms = (double)given->pause,
                    .in_runs = given->pause || given->beside == LOAD_CPU || given->processes > 1,
                    .cold = given->cold};
}
