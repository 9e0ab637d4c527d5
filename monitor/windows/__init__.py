"""Groups images into windows, counts each image once, and gives each window its result."""
