"""The head turns features into verdicts. It follows in closed form from class statistics, so it never forgets."""
