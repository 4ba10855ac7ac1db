"""The one network and the one trainer, for `train`, `sweep` and `pretrain`."""
