/* A pass moves a tile's elements, unconverted, into or out of a dense buffer. It is planned once
 * and run for every tile. Tables of offsets span several axes, so short axes cost nothing extra. */
#ifndef WEIR_KERNELS_COPY_CPU_PASS_H
#define WEIR_KERNELS_COPY_CPU_PASS_H

#include "isa.h"
#include "layout/box.h"

typedef struct weir_pass {
  enum { WEIR_GATHER, WEIR_SHUFFLE, WEIR_TRANSPOSE, WEIR_SCATTER, WEIR_STREAM } method;
  const weir_isa *isa;
  weir_loop loop;
  weir_box block;    /* The tables cover this box. */
  weir_table table;  /* It lists the strided side, or a transpose's columns. */
  int64_t unit;      /* Each offset has this many bytes: an element or a dense row. */
  int64_t low, span; /* A shuffle reads this range of the source for each block. */
  union {
    weir_shuffle shuffle;
    weir_table rows;
  };
} weir_pass;

/* Plans a simplified loop whose destination is dense, and has a spare lane after its end. */
void weir_pass_plan_gather(weir_pass *pass, const weir_isa *isa, const weir_loop *loop);

/* Plans a simplified loop whose source is dense. */
void weir_pass_plan_scatter(weir_pass *pass, const weir_isa *isa, const weir_loop *loop,
                            bool streaming);

/* Runs the planned loop with each side moved by some bytes. */
void weir_pass_run(const weir_pass *pass, int64_t dst_shift, int64_t src_shift);

/* Copies a loop by passes, with about 100 KiB of stack. It leaves streaming stores unfenced. */
void weir_copy_tiles(const weir_isa *isa, const weir_loop *loop, bool streaming);

#endif
