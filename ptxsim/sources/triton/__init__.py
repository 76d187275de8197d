"""What Triton leaves in its cache about a kernel, and the kernel's Python."""
