"""The gated delta rule in Triton: DeltaNet, Gated DeltaNet and KDA.

The work that the state has no part in is done for all chunks at once, which leaves the walk along the
sequence only matrix products:

    prepare.py     every chunk: its scores, its UT transform, and a few numbers for each token
    forward.py     walks with the state
    backward.py    walks back with the state's gradient
    gradients.py   every chunk: the gradients of q, k, β and the gate

Gated linear attention is the case with β = 1 and no corrections, so its backward pass is here too.
"""
