"""This folder's kernels again for an H100 or H200, at heads of 128 in bf16, in Triton's Gluon dialect.

Each takes the arguments of the plain kernel whose place it takes, and has that one's equations. Gluon adds
control over what Triton decides badly here: which warp holds which part of a tile, and what runs while the
tensor cores work. docs/kernel.md has the profile that shows it.
"""
