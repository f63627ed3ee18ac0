"""A function for each row of the table. Each is old code, whose result shows the behaviour."""
