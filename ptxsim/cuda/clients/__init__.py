"""What Python libraries need to run on the simulator: Triton, torch, Numba, PyCUDA, cuda-python, tinygrad."""
