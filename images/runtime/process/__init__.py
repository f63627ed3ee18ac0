"""What a process gets from its container: a compile cache, threads and its environment."""
