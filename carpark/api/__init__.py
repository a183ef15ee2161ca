"""The car park's API."""
