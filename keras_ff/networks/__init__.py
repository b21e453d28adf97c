"""Networks, which divide Keras layers into blocks. No gradient passes between two blocks."""
