"""The forward walk again for an H100 or H200, at heads of 48 to 128 in bf16, in Triton's Gluon dialect.

Triton runs a chunk's steps one after another, so the tensor cores idle while φ is taken. Here four warps
fetch the next chunk and take φ (`supply.py`) while the others multiply this one (`walk.py`).
`split.py` shares a long sequence among programs.
"""
