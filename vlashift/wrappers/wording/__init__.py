"""Generates paraphrases and false premises. The reader in `language` never imports this."""
