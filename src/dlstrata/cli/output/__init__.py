"""Shows results as tables, JSON and plots."""
