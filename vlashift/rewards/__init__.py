"""The rewards for progress on a task, and for replies to false premises."""
