"""What the kernels of both rules share: tiles, gates, feature maps, one-token decode, and launching."""
