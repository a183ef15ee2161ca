"""Dataset formats, one module each, as plain functions. No Django."""
