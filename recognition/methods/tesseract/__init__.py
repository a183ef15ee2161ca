"""Shaikh and others' reader: a cleaned row of characters, given to Tesseract."""
