# Generates the solver's kernels, and builds it: `make`, then `./solve MATRIX.mtx > solution.txt`.
TCGEN ?= tcgen
CFLAGS ?= -std=c11 -O2 -ftree-vectorize -march=native -ffp-contract=off -fopenmp

KERNELS = jacobi apply advance turn
jacobi = "d(i) = 1 / A(i,i)" -f A:csr -f d:dense
apply = "q(i) = A(i,j) * p(j); pq = p(i) * q(i)" -f A:csr --results q,pq
advance = "x(i) += a * p(i); r(i) += -a * q(i); rr = r(i) * r(i); rz = r(i) * d(i) * r(i)" --results x,r,rr,rz
turn = "next(i) = d(i) * r(i) + b * p(i)"

solve: solve.c $(KERNELS:%=kernels/%.c)
	$(CC) $(CFLAGS) -Ikernels $^ -lm -o $@

kernels/%.c: Makefile
	$(TCGEN) generate $($*) --name $* --dir kernels

.PHONY: clean
clean:
	rm -rf solve kernels
