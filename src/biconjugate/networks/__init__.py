"""Vector kernels, layers and optimizers."""
