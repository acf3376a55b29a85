/* Chooses the instruction set that the CPU copy kernels use. */
#include "isa.h"

#include <stdatomic.h>
#include <stdlib.h>

extern const weir_isa weir_isa_scalar, weir_isa_avx2, weir_isa_avx512;

#ifdef __x86_64__
#include <cpuid.h>

/* Every CPU with AVX2 has F16C too. */
bool weir_has_avx2(void) {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2");
}

bool weir_has_avx512(void) {
  return weir_has_avx2() && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

const weir_isa *const weir_isas[] = {
    &weir_isa_scalar,
#ifdef __x86_64__
    &weir_isa_avx2,
    &weir_isa_avx512,
#endif
    NULL,
};

/* This stays NULL while the setting is bad, so that every check reports it. */
static const weir_isa *_Atomic chosen;

/* Returns the highest index in weir_isas that `text` allows, or -1. Any CPU accepts every name. */
static int parse_cap(const char *text) {
  char name[16];
  if (!weir_fold(text, name, sizeof name)) return -1;
  if (strcmp(name, "scalar") == 0) return 0;
  if (strcmp(name, "avx2") == 0) return 1;
  return !*name || strcmp(name, "avx512") == 0 || strcmp(name, "avx-512") == 0 ? 2 : -1;
}

static const char *setting(void) {
  const char *text = getenv("WEIR_CPU_ISA");
  return text ? text : "";
}

static const weir_isa *choose(void) {
  const weir_isa *isa = atomic_load_explicit(&chosen, memory_order_relaxed);
  if (isa) return isa;
  int cap = parse_cap(setting());
  for (int i = 0; i <= cap && weir_isas[i]; i++)
    if (weir_isas[i]->is_supported()) isa = weir_isas[i];
  atomic_store_explicit(&chosen, isa, memory_order_relaxed);
  return isa;
}

const weir_isa *weir_isa_chosen(void) {
  const weir_isa *isa = choose();
  return isa ? isa : &weir_isa_scalar;
}

bool weir_cpu_can_demote(void) {
#ifdef __x86_64__
  enum { CLDEMOTE = 1 << 25 };
  static atomic_int answer; /* It is kept, since CPUID is slow in a virtual machine. */
  unsigned eax, ebx, ecx, edx;
  if (answer == 0)
    answer = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ecx & CLDEMOTE ? 1 : -1;
  return answer > 0 && weir_isa_chosen()->demote;
#else
  return false;
#endif
}

weir_status weir_cpu_check(void) {
  WEIR_REQUIRE(choose(), "WEIR_CPU_ISA is \"%s\"; use scalar, avx2 or avx512", setting());
  return WEIR_OK;
}
