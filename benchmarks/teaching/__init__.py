"""Teaching from a few labels: accuracy beside other methods, suggestions and speed."""
