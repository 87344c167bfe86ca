"""Report folders: their record, markdown, plots, check and diff."""
