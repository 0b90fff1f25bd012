"""A content-addressed Parquet store for eval results, and the git access that dates them."""
