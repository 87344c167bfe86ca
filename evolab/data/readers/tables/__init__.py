"""What the columns of a sheet or Parquet file say about its rows."""
