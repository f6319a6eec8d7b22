# The compiler's flags, for the Makefile here and for setup.py, which reads only plain NAME = words lines.

# No fast-math, which would let the compiler reorder sums; these only allow fused multiply-add and inline square roots.
FLAGS = -std=c11 -O3 -ffp-contract=fast -fno-math-errno -Wall -Wextra

# On x86-64, a file that uses FV_KERNEL is also compiled for each of these.
X86_TARGETS = avx2 avx512
avx2 = -mavx2 -mfma -mbmi -mbmi2
avx512 = -mavx2 -mfma -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl
