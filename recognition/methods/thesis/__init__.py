"""Jamtsho's reader: connected components, shape features and XGBoost."""
