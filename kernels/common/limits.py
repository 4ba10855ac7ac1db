"""What the kernels take. This loads without torch or Triton, so that settings are checked at once."""

KERNEL_CHUNKS = (16, 32, 64, 128)
KERNEL_FEATURES = 256  # beyond this the state no longer fits a program's registers
