"""The gated delta rule in Triton: DeltaNet, Gated DeltaNet and KDA.

The work that the state has no part in is done for all chunks at once, which leaves the walk along the
sequence only matrix products:

    prepare.py     every chunk: its scores, its UT transform, and a few numbers for each token
    walks.py       forwards with the state, and back with its gradient
    gradients.py   every chunk: the gradients of q, k, β and the gate
    passes.py      runs them

Gated linear attention is the case with β = 1 and no corrections, so its backward pass is here too.
"""
