"""Figures on their way out of the page: slides, files, the deck and notebooks."""
