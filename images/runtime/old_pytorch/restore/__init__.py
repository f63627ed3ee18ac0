"""A function for each row of the table, which takes the release that the code was written for."""
