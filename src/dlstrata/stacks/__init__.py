"""Stack files and their locks: what an image is made of."""
