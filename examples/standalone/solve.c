/* Solves A x = 1 by conjugate gradients with Jacobi's preconditioner, for a symmetric positive definite matrix in a
 * Matrix Market file. It prints x. The Makefile has the four kernels. */

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "advance.h"
#include "apply.h"
#include "jacobi.h"
#include "turn.h"

#define TOLERANCE 1e-10

static void require(bool is_true, const char *complaint) {
  if (is_true) return;
  fprintf(stderr, "solve: %s\n", complaint);
  exit(EXIT_FAILURE);
}

static void *zeros(int64_t count, size_t size) {
  void *memory = calloc((size_t)count + 1, size);
  require(memory, "there is not enough memory");
  return memory;
}

/* The entries come in any order. A symmetric file lists those off the diagonal only once. */
static apply_A load(const char *path) {
  FILE *file = fopen(path, "r");
  require(file, "the file cannot be opened");
  char field[16], symmetry[16];
  require(fscanf(file, "%%%%MatrixMarket matrix coordinate %15s %15s ", field, symmetry) == 2 &&
              (!strcmp(field, "real") || !strcmp(field, "integer")) &&
              (!strcmp(symmetry, "general") || !strcmp(symmetry, "symmetric")),
          "the file must be a Matrix Market file of real entries, general or symmetric");
  for (char mark[2]; fscanf(file, " %1[%]", mark) == 1;) require(fscanf(file, "%*[^\n]") != EOF, "the file has no sizes");

  apply_A A = {.shape = {0, 0}};
  int64_t lines, count = 0;
  require(fscanf(file, "%" SCNd64 " %" SCNd64 " %" SCNd64, &A.shape[0], &A.shape[1], &lines) == 3 && lines >= 0 &&
              A.shape[0] == A.shape[1],
          "the matrix must be square");
  int64_t *rows = zeros(lines, 2 * sizeof *rows), *columns = zeros(lines, 2 * sizeof *columns);
  double *values = zeros(lines, 2 * sizeof *values);
  for (int64_t line = 0, i, j; line < lines; line++) {
    double value;
    require(fscanf(file, "%" SCNd64 " %" SCNd64 " %lf", &i, &j, &value) == 3 && i > 0 && j > 0, "an entry is malformed");
    rows[count] = i - 1, columns[count] = j - 1, values[count++] = value;
    if (i != j && !strcmp(symmetry, "symmetric")) rows[count] = j - 1, columns[count] = i - 1, values[count++] = value;
  }
  fclose(file);

  const int status = apply_A_from_entries(&A, count, (const int64_t *[]){rows, columns}, values);
  require(status == TCGEN_OK, status == TCGEN_BAD_OPERAND ? "an entry is out of range" : "the matrix is too large");
  free(rows);
  free(columns);
  free(values);
  return A;
}

/* All dense results of one type are one struct, and so are all operands. */
static turn_next vector(int64_t size) { return (turn_next){.shape = {size}, .vals = zeros(size, sizeof(double))}; }

static void check(int status) { require(status == TCGEN_OK, "a kernel failed"); }

int main(int argc, char **argv) {
  require(argc == 2, "give one Matrix Market file");
  apply_A A = load(argv[1]);
  const int64_t n = A.shape[0];
  turn_next x = vector(n), r = vector(n), d = vector(n), p = vector(n), q = vector(n);
  const turn_p r_in = turn_next_view(&r), d_in = turn_next_view(&d), p_in = turn_next_view(&p), q_in = turn_next_view(&q);

  double rr, rz, pq, previous = 1;
  for (int64_t i = 0; i < n; i++) r.vals[i] = 1;
  check(jacobi(&d, &A, 0));
  check(advance(&x, &r, &rr, &rz, 0, &p_in, &q_in, &d_in, 0)); /* a step of no length measures r */

  int64_t steps = 0;
  for (; !(rr <= TOLERANCE * TOLERANCE * (double)n); steps++) {
    require(steps < 100 * n, "it does not converge; is the matrix symmetric?");
    check(turn(&p, &d_in, &r_in, rz / previous, &p_in, 0)); /* in place */
    check(apply(&q, &pq, &A, &p_in, 0));
    require(pq > 0 && isfinite(pq), "the matrix is not positive definite");
    previous = rz;
    check(advance(&x, &r, &rr, &rz, rz / pq, &p_in, &q_in, &d_in, 0));
  }

  fprintf(stderr, "%" PRId64 " steps, to a residual of %.3g\n", steps, sqrt(rr));
  for (int64_t i = 0; i < n; i++) printf("%.17g\n", x.vals[i]);
  apply_A_free(&A);
  free(x.vals), free(r.vals), free(d.vals), free(p.vals), free(q.vals);
  return EXIT_SUCCESS;
}
