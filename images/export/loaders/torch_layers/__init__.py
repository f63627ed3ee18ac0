"""Says which of PyTorch's layers compute what those of Keras and Lasagne do."""
