"""A look inside Parquet's pages, since Arrow counts its batches in rows and holds each page whole."""
