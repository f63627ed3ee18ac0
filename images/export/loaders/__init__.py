"""Loads a model in the stack that it was made for, runs it, and writes its graph. Python 2.7 and later."""
