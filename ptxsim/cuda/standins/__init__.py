"""The generated libraries that take the place of CUDA's in a program."""
