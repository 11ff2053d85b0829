"""The models that `vlashift train` makes, and the policies that run them."""
