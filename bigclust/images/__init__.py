"""Images as rows: their files, descriptors and thumbnails."""
