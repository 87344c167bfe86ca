"""Fitted models as files: saving, loading, predicting and exporting."""
