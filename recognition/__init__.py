"""Reading number plates: the engine, its training, and the Django app that stores its results."""
