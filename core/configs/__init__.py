"""The settings of each experiment. These modules do not import torch, so bad input is refused at once."""
