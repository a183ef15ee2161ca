"""The car park's pages."""
