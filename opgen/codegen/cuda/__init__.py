"""Print loop nests as CUDA C++."""
