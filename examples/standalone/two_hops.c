/* Calls two of the kernels in generated/, with no Python anywhere. From the root of the repository:
 *
 *   cc -O2 -fopenmp -Igenerated examples/standalone/two_hops.c generated/spgemm.c generated/spmv.c -lm -o two_hops
 *
 * It counts the walks of two steps in a small directed graph: W = A A, and then the walks from each node, W 1.
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "spgemm.h"
#include "spmv.h"

enum { NODES = 4, ALL_THREADS = 0 };

int main(void) {
  /* In CSR: the edges 0 -> 1, 0 -> 2, 1 -> 2, 1 -> 3, 2 -> 3 and 3 -> 0. */
  const int32_t starts[NODES + 1] = {0, 2, 4, 5, 6};
  const int32_t targets[] = {1, 2, 2, 3, 3, 0};
  const double weights[] = {1, 1, 1, 1, 1, 1};

  /* The kernel allocates a sparse result; the caller gives only its shape. */
  const spgemm_A edges = {{NODES, NODES}, starts, targets, weights};
  spgemm_C walks = {.shape = {NODES, NODES}};
  int status = spgemm(&walks, &edges, &edges, ALL_THREADS);

  /* The caller provides the memory of a dense result. */
  const double ones[NODES] = {1, 1, 1, 1};
  double totals[NODES];
  if (status == TCGEN_OK) {
    const spmv_A matrix = spgemm_C_view(&walks);
    const spmv_x x = {{NODES}, ones};
    spmv_y y = {{NODES}, totals};
    status = spmv(&y, &matrix, &x, ALL_THREADS);
  }

  for (int node = 0; status == TCGEN_OK && node < NODES; node++) {
    printf("from %d: %g in all;", node, totals[node]);
    for (int32_t at = walks.pos1[node]; at < walks.pos1[node + 1]; at++)
      printf(" %g to %" PRId32, walks.vals[at], walks.crd1[at]);
    printf("\n");
  }
  if (status != TCGEN_OK) fprintf(stderr, "a kernel returned the status %d\n", status);
  spgemm_free(&walks);
  return status == TCGEN_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
