"""Real kernels as LLVM IR, built from Debian's packages. None of them is kept in the project."""
