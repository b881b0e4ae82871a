"""Training: one engine behind the Training tab, the console and the command line."""
