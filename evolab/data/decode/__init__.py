"""From a listing's rows to cached pixels."""
