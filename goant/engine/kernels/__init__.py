"""One SIMD kernel per operator. `lanes` and `tracing` define how kernels are written."""
