"""The box editor and datasets."""
