"""Measuring and calibrating a bundle on labelled pairs. None of it needs torch."""
