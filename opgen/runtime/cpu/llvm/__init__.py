"""Values, branches and loops that emit LLVM instructions."""
