"""The GPU kit: Theano or the bridge in one file, for a machine with a GPU and no Docker."""
