#ifndef CONFORMANCE_LAYOUTS_H
#define CONFORMANCE_LAYOUTS_H

#include <weir/place.h>

/* Runs `cases` seeded copies of up to about `elements` elements between random views at `places`,
 * taking each pair of places in turn, and compares every byte of both buffers with the reference.
 */
void check_random_copies(const weir_place *places, int place_count, uint64_t seed, int cases,
                         int64_t elements);

/* Does the same with indexed views on either side or both. */
void check_indexed_copies(const weir_place *places, int place_count, uint64_t seed, int cases,
                          int64_t elements);

#endif
