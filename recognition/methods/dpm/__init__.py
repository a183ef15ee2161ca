"""Shaikh and others' detector: a deformable part model, trained by a structural SVM."""
