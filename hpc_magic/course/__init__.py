"""Puzzles, their grading on the simulator, and the marking of a class's notebooks."""
