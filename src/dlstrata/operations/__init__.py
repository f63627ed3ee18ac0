"""What the tasks do. Operations report through a `Progress` and never print."""
